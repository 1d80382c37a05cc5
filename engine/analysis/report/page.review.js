// The two queues of answers to mark, and the figures that the marks give.
function hash(text) {
  let value = 0;
  for (let at = 0; at < text.length; at++) {
    value = Math.imul(value ^ text.charCodeAt(at), 0x9e3779b1);
    value ^= value >>> 15;
  }
  return value;
}

function review(data, contexts, marks) {
  const { runs } = data, dialog = byId("queue");
  let items = [], at = 0, blind = false; // an item is a question and one of the runs that gave an answer

  // Each distinct answer, in an order that says nothing of the runs.
  function drawnAnswers(row) {
    const distinct = new Map(runs.filter((run) => marks.canMark(row, run)).map((run) => [marks.said(row, run), run]));
    return [...distinct].map(([text, run]) => [hash(`${text}\n${data.id[row]}`), run]).sort(([a], [b]) => a - b).map(([, run]) => [row, run]);
  }

  // A question that an earlier audit drew comes first, since a run that was added since then needs its label.
  const auditItems = () => [true, false].flatMap((drawn) => data.review.sample.filter((row) => marks.audited(row) === drawn)).flatMap(drawnAnswers);
  // A mark from outside the audit does not put its question into the sample, so the audit asks again.
  const done = ([row, run]) => marks.labelled(row, run) && (!blind || marks.audited(row));

  function nextOpen(from) {
    while (from < items.length && done(items[from])) from += 1;
    return from;
  }

  function figures() {
    if (!marks.made.size) return [];
    const scored = runs.map((run) => [run, marks.scores(run)]).filter(([, own]) => own).sort(([, a], [, b]) => b.now - a.now);
    const rows = scored.map(([run, { before, now, lacking, audited }]) => [
      run.label, before.toFixed(2), now.toFixed(2),
      ...(audited ? [...audited.figures.map((value) => value.toFixed(2)), count(audited.labels), audited.agreement.toFixed(2)] : Array(5).fill(null)),
      !audited && lacking ? count(lacking) : null,
    ]);
    const header = ["Run", "Correct in the report", "With your marks", "Audited score", "95% from", "to", "Labels", "Scorer agreed (%)", "Lacking labels"];
    const box = Object.assign(element("div", "scroll", table(header, rows)), { tabIndex: 0 });
    return [element("p", "", `With your ${counted(marks.made.size, "mark")}:`), box];
  }

  function showFigures() {
    const hidden = dialog.open && blind; // a figure that moved would show whose answer it was, and that the scorer differed
    byId("figures").replaceChildren(...(dialog.open ? [] : figures()));
    byId("queue-figures").replaceChildren(...(dialog.open && !hidden ? figures() : []));
    byId("stale").hidden = byId("clear-marks").hidden = !marks.made.size;
    byId("save-labels").disabled = !marks.made.size && !marks.given.size;
    byId("unkept").hidden = marks.kept;
  }

  function card([row, run]) {
    const text = marks.said(row, run), context = contexts[data.context[row]];
    const own = done([row, run]) ? `Marked ${marks.correct(row, run) ? "right" : "wrong"}.` : "Is this answer right?";
    const givers = runs.filter((each) => marks.canMark(row, each) && marks.said(row, each) === text).map((each) => each.label);
    return element(
      "article", "",
      ...questionParts(data, row),
      element("p", "said", answerText(text)),
      element("p", "", own),
      ...(blind ? [] : [element("p", "note", `Given by ${givers.join("; ")}. ${marks.verdict(row, run)}`)]),
      ...(blind ? highlighted(context, golds(data, row)) : highlighted(context, golds(data, row), data.texts[run.text[row]], run.start[row])),
    );
  }

  function show() {
    const made = at < items.length ? card(items[at]) : element("p", "", "That was the last answer. Close this, and save the labels.");
    byId("card").replaceChildren(made);
    scrollToHighlights([made]);
    const questions = blind && new Set(items.slice(0, nextOpen(0) + 1).map(([row]) => row)).size - (nextOpen(0) < items.length);
    const progress = blind
      ? `${counted(questions, "question")} audited. Stop after any question, and skip none: the sample has to stay random.`
      : `Answer ${count(Math.min(at + 1, items.length))} of ${count(items.length)}, the most doubtful first.`;
    byId("progress").textContent = progress + (marks.kept ? "" : ` ${byId("unkept").textContent}`);
    for (const button of dialog.querySelectorAll("[data-key]")) button.disabled = !possible(button.dataset.key);
    if (!dialog.contains(document.activeElement) || document.activeElement.disabled) byId("queue-name").focus();
  }

  function mark(correct) {
    marks.set(...items[at], correct, blind);
    if (correct !== null) at = nextOpen(at + 1);
  }

  const here = () => at < items.length;
  const keys = new Map([ // when each is possible, and what it does
    ["r", [here, () => mark(true)]],
    ["w", [here, () => mark(false)]],
    ["u", [() => here() && marks.of(...items[at]), () => mark(null)]],
    ["arrowleft", [() => at > 0, () => (at -= 1)]],
    ["arrowright", [() => here() && (!blind || done(items[at])), () => (at += 1)]],
    ["escape", [() => true, () => dialog.close()]],
  ]);
  const possible = (key) => keys.get(key)[0]();

  function press(key) {
    if (possible(key)) keys.get(key)[1]();
    if (dialog.open) show();
  }

  function open(button, asBlind, own) {
    [blind, items] = [asBlind, own];
    at = nextOpen(0);
    byId("queue-name").textContent = button.textContent;
    dialog.showModal();
    showFigures();
    show();
  }

  dialog.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (!keys.has(key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!event.repeat || key.startsWith("arrow")) press(key); // a held key must not mark answers that nobody has read
  });
  for (const button of dialog.querySelectorAll("[data-key]")) button.addEventListener("click", () => press(button.dataset.key));
  dialog.addEventListener("close", showFigures);
  marks.addEventListener("change", showFigures);
  byId("start-deciding").hidden = !data.review.deciding.length;
  byId("start-deciding").addEventListener("click", ({ target }) => open(target, false, data.review.deciding.map(([row, run]) => [row, runs[run]])));
  byId("start-audit").addEventListener("click", ({ target }) => open(target, true, auditItems()));
  byId("save-labels").addEventListener("click", () => marks.save());
  byId("clear-marks").addEventListener("click", () => confirm(`Clear your ${counted(marks.made.size, "mark")}?`) && marks.clear());
  showFigures();
}
