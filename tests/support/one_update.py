"""Run as a script, alone or under torchrun: `qaeval train` with each update's unclipped gradient saved."""

import os
import sys
from pathlib import Path

import torch

from qaeval.cli import main
from qaeval.train.step import TrainStep

gradient = TrainStep.gradient


def recording(learner, rows, seed):
    loss = gradient(learner, rows, seed)
    if os.environ.get("RANK", "0") == "0":
        found = {name: parameter.grad for name, parameter in learner.module.named_parameters()}
        torch.save(found, Path(sys.argv[1]) / f"gradient-{seed[1]}.pt")
    return loss


if __name__ == "__main__":
    TrainStep.gradient = recording
    main(sys.argv[2:])
