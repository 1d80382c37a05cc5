// Looks up the threshold for a precision. Each run's steps rise, and each holds up to its own precision.
function lookUpThresholds(runs) {
  const field = byId("precision");

  function found({ label, command, steps, refusal }, floor) {
    const name = element("b", "", `${label}: `), step = steps.find(([highest]) => floor <= highest);
    const asked = element("code", "", `${command} --min-precision ${floor}`);
    if (refusal) return [name, refusal];
    if (!step) {
      const most = steps.length ? ` The most that it can show is ${steps.at(-1)[0]}.` : "";
      return [name, `The data cannot show a precision of ${floor}.${most} To see whether more questions would: `, asked];
    }
    const [, threshold, precision, coverage] = step;
    return [
      name, "give ", element("code", "", `--no-answer-threshold=${threshold}`),
      ` to qaeval run or export. It answers ${coverage.toFixed(2)}% of the questions, with a precision of ${precision.toFixed(2)}.`,
      element("br", ""), "The same in a terminal: ", asked,
    ];
  }

  function show() {
    const valid = field.value && field.checkValidity();
    const lines = valid ? runs.map((run) => found(run, field.valueAsNumber)) : [["Give a percentage above 1, with at most two decimals, as in 90."]];
    byId("thresholds").replaceChildren(...lines.map((parts) => element("p", "", ...parts)));
  }

  field.addEventListener("input", show);
  show();
}
