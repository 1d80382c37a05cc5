"""An option is declared once, and an error names it as the caller wrote it."""

import inspect
import re

import pytest
import typer

import qaeval
from qaeval import InputError
from qaeval.api.checking import CheckOptions
from qaeval.api.evaluation import EvaluateOptions
from qaeval.api.scoring import ScoreOptions
from qaeval.cli.app import app
from qaeval.train.options import TrainOptions


@pytest.mark.parametrize(
    ("function", "options"),
    [("evaluate", EvaluateOptions), ("score", ScoreOptions), ("check", CheckOptions), ("train_reader", TrainOptions)],
)
def test_a_function_takes_its_commands_options(function, options):
    command = typer.main.get_command(app).commands[{"evaluate": "run", "train_reader": "train"}.get(function, function)]
    own = {"reader", "checkpoint", "json", "predictions", "run", "baseline"}
    names = {parameter.name for parameter in command.params} - own
    assert names == {entry.name for entry in options.declared()}
    assert names <= inspect.signature(getattr(qaeval, function)).parameters.keys()


@pytest.mark.parametrize(
    ("options", "in_python", "in_a_plan", "on_the_command_line"),
    [
        ({"batch_size": 0}, "batch_size=0 holds no", "batch-size = 0 holds no", "--batch-size 0 holds no"),
        ({"limit": 1, "sample": 1}, "`limit` and `sample` exclude", "`limit` and `sample`", "--limit and --sample"),
        ({"length": 128}, "Raise `length` or lower `overlap`.", "Raise `length`", "Raise --length or lower --overlap."),
        ({"device": "tpu"}, 'device="tpu" is unknown', 'device = "tpu" is unknown', "--device tpu is unknown"),
        (
            {"no_recheck": True, "precision": "fp32"},
            'no_recheck=True goes with precision="int',
            'no-recheck = true goes with precision = "int',
            "--no-recheck goes with --precision int",
        ),
        (
            {"template": "a --limit b"},
            "template='a --limit b' needs",
            "template = 'a --limit b'",
            "--template 'a --limit b'",
        ),
    ],
)
def test_an_error_names_an_option_as_the_caller_wrote_it(
    reader, qaeval_command, options, in_python, in_a_plan, on_the_command_line
):
    folder = str(reader("bert").path)
    with pytest.raises(InputError, match=re.escape(in_python)):
        qaeval.evaluate(folder, "sample", **options)
    with pytest.raises(InputError, match=re.escape(in_a_plan)):
        qaeval.study({"run": options | {"data": "sample"}, "readers": [{"reader": folder}]})
    flags = [word for k, v in options.items() for word in (f"--{k.replace('_', '-')}", v) if word is not True]
    assert on_the_command_line in qaeval_command("run", "--reader", folder, "--data", "sample", *flags, code=2).err


def test_notices_and_renamed_options_follow_the_caller_and_whole_commands_stay(reader, caplog):
    qaeval.evaluate(reader("bert").path, "sample", limit=1, restore_text=True)
    assert "so restore_text=True has nothing" in caplog.text
    with pytest.raises(InputError, match=r"^my --limit 5 file\.csv: no such file"):
        qaeval.evaluate(reader("bert").path, "my --limit 5 file.csv")
    with pytest.raises(InputError) as raised:
        qaeval.evaluate(reader("bert").path, "sample", limit=0)
    assert raised.value.parts[1] == ("limit", 0)
    with pytest.raises(InputError, match="recheck=False goes with"):
        qaeval.Reader.load(reader("bert").path, recheck=False)
    with pytest.raises(InputError, match="`backbone` and `start_from` exclude"):
        qaeval.train_reader("roberta", backbone="a", start_from="b")
    with pytest.raises(InputError, match="Run qaeval export --reader roberta"):
        qaeval.evaluate("roberta", "sample")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lenght": 3}, "lenght is unknown. Did you mean length?"),
        ({"sample": "many"}, "`sample` cannot be 'many'"),
        ({"sample": 0.5}, "`sample` cannot be 0.5"),
        ({"backend": "jax"}, "Give onnx or tensorrt or torch"),
        ({"length": 300}, "A function has no such setting, so `length` cannot apply"),
        ({"name": "a/b"}, "is not a name"),
    ],
)
def test_a_wrong_keyword_is_refused(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        qaeval.evaluate(lambda batch: pytest.fail("it was called"), "sample", **options)
