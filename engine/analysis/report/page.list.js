// The list of every question, with its filters.
const PAGE = 25;
const folded = (text) => text.normalize("NFC").toLowerCase();

// With bars between them, unless qaeval would then read other answers.
function answersCell(answers) {
  const joined = answers.join("|"), plain = answers.every((text) => !/[|;\x00-\x1f\x85]|^\s|\s$/.test(text)) && !/^[[{]|[\])}]$/.test(joined);
  return plain ? joined : JSON.stringify(answers);
}

// As data that qaeval reads, with the first run's predictions. Gives what the user has to know of the file.
function saveQuestions(data, contexts, marks, rows, [run, other]) {
  const context = (row) => contexts[data.context[row]], isCut = (row) => Array.from(context(row)[0]).length < context(row)[2];
  const cut = new Set(rows.filter((row) => context(row)[0].length < 2 * context(row)[2] && isCut(row)));
  const values = {
    subset: (row) => data.sets[data.set[row]],
    id: (row) => data.id[row],
    question: (row) => data.question[row],
    context: (row) => (cut.has(row) ? "" : context(row)[0]),
    answers: (row) => answersCell(golds(data, row)),
    is_impossible: (row) => Boolean(data.unanswerable[row]),
    prediction: (row) => data.texts[run.text[row]],
  };
  const scored = (each, value) => (row) => (each.state[row] > UNSCORED ? value(row) : null);
  const verdicts = (each, name) => [
    [`${name}_correct`, scored(each, (row) => marks.correct(row, each))],
    [`${name}_reason`, scored(each, (row) => marks.reason(row, each))],
    [`${name}_f1`, scored(each, (row) => each.f1[row])],
    [`${name}_cause`, (row) => (marks.right(row, each) ? null : data.causes[each.state[row]]?.[0])],
  ];
  const own = [...verdicts(run, "run"), ...(other ? [["beside_prediction", (row) => data.texts[other.text[row]]], ...verdicts(other, "beside")] : [])];
  const columns = [
    ...data.saved.map((name) => [name, values[name]]),
    ...data.extra.filter(([name]) => !own.some(([taken]) => taken === name)).map(([name, cells]) => [name, (row) => cells[row]]),
    ...own,
    ...(cut.size ? [["context_left_out", (row) => cut.has(row)]] : []),
  ];
  downloadCsv("questions.csv", [columns.map(([name]) => name), ...rows.map((row) => columns.map(([, value]) => value(row)))]);
  const missing = rows.filter((row) => !run.text[row]).length;
  return [
    `Saved ${counted(rows.length, "question")}. To score the file: qaeval score --data questions.csv`,
    cut.size && `The context is left blank for ${count(cut.size)} of them, since this page holds only a part of it: see the column context_left_out. Fill it in from your data first.`,
    missing && `There is no prediction for ${count(missing)} of them, and a blank cell is read as abstaining.`,
  ].filter(Boolean);
}

function browse(data, contexts, marks) {
  const { runs, texts, causes } = data, form = byId("filters"), agreed = new Set(data.agreed);
  const slices = new Map(data.slices.map(([name, rows]) => [name, new Set(rows)]));
  const right = (row, run) => marks.right(row, run), wrong = (row, run) => run.state[row] >= RIGHT && !right(row, run);
  const paired = (test) => (row, run, other) => run.state[row] >= RIGHT && other.state[row] >= RIGHT && test(right(row, run) - right(row, other));
  const found = causes.map((cause, number) => [...cause, number]).filter(([, , number]) => runs.some((run) => run.state.includes(number)));
  const several = runs.length > 1;
  // Groups of filters. Each has its name in the address, its label, and its test.
  const groups = {
    Answers: [
      ["errors", "Every error", wrong],
      ["all", "Every question", () => true],
      ["right", "Right", right],
      ["low", `Judged right, with F1 under ${data.lowF1}`, (row, run) => marks.correct(row, run) && run.f1[row] < data.lowF1],
      ["missed", "Wrong, with no word right", (row, run) => wrong(row, run) && !run.f1[row]],
      ["partly", "Wrong, with some words right", (row, run) => wrong(row, run) && run.f1[row] > 0],
      ["rare", "Errors on rare characters", (row, run) => wrong(row, run) && data.rare[row]],
      ["cut", "Errors on cut or windowed contexts", (row, run) => wrong(row, run) && run.cut[row]],
    ],
    "Errors by cause": found.map(([name, label, number]) => [name, label, (row, run) => run.state[row] === number && wrong(row, run)]),
    "With all runs": !several ? [] : [
      ["alone", "Wrong, and another run is right", (row, run, other) => wrong(row, run) && (other ? [other] : runs).some((each) => right(row, each))],
      ["agreed", "All agree against the gold answer", (row) => agreed.has(row)],
    ],
    "Side by side": !several ? [] : [
      ["differs", "Either run wins", paired((gap) => gap !== 0)],
      ["wins", "This run wins", paired((gap) => gap > 0)],
      ["losses", "The other run wins", paired((gap) => gap < 0)],
      ["ties", "Neither wins", paired((gap) => gap === 0)],
    ],
  };
  const tests = new Map(Object.values(groups).flat().map(([name, , test]) => [name, test]));
  const pairedNames = groups["Side by side"].map(([name]) => name);
  let matching = [], shown = 0, chosen = [], searched, onlyInContext;

  function answer(row, run) {
    const said = element("p", "", element("b", "", answerText(texts[run.text[row]]))), verdict = element("p", "note verdict");
    const made = element("div", "answer", element("p", "note", run.label), said, verdict);
    const buttons = !marks.canMark(row, run) ? [] : [true, false].map((correct) => {
      const button = Object.assign(element("button", "", correct ? "Right" : "Wrong"), { type: "button" });
      button.addEventListener("click", () => marks.set(row, run, marks.of(row, run)?.correct === correct ? null : correct));
      return [correct, button];
    });
    if (buttons.length) made.append(element("p", "note save", "Mark as ", buttons[0][1], " ", buttons[1][1]));
    made.refresh = () => {
      verdict.textContent = marks.verdict(row, run);
      for (const [correct, button] of buttons) button.ariaPressed = marks.of(row, run)?.correct === correct;
    };
    made.refresh();
    return made;
  }

  function card(row) {
    const [run] = chosen, others = runs.filter((other) => !chosen.includes(other) && other.state[row] !== ABSENT);
    const answers = (some) => element("div", "answers", ...some.map((each) => answer(row, each)));
    const made = element(
      "article", "",
      ...questionParts(data, row),
      answers(chosen),
      ...(others.length ? [element("details", "", element("summary", "", "Other runs"), answers(others))] : []),
      ...highlighted(contexts[data.context[row]], golds(data, row), texts[run.text[row]], run.start[row], onlyInContext(row)),
    );
    return Object.assign(made, { tabIndex: -1 });
  }

  function showMore() {
    const cards = matching.slice(shown, (shown += PAGE)).map(card);
    byId("questions").append(...cards);
    scrollToHighlights(cards);
    byId("more").hidden = shown >= matching.length;
    return cards[0];
  }

  function address(changes = {}) {
    return `#${new URLSearchParams(Object.entries({ ...Object.fromEntries(new FormData(form)), ...changes }).filter(([, value]) => value))}`;
  }

  function filter() {
    const { versus, show, set, slice, search } = form.elements;
    const own = form.elements.run.value;
    if (versus.value === own) versus.value = "";
    if (pairedNames.includes(show.value) && !versus.value) versus.value = (Number(own) + 1) % runs.length;
    for (const option of versus.options) option.disabled = option.value === own;
    const [run, other] = (chosen = [form.elements.run.value, versus.value].filter(Boolean).map((number) => runs[number]));
    const wanted = folded(search.value.trim()), setNumber = data.sets.indexOf(set.value), inSlice = slices.get(slice.value);
    if (wanted) {
      searched ??= {
        texts: texts.map((text) => folded(text ?? "")),
        rows: data.id.map((id, row) => folded(`${id}\n${data.question[row]}`)),
        contexts: contexts.map(([text]) => folded(text)),
      };
    }
    const [hits, inContext] = wanted ? [searched.texts, searched.contexts].map((all) => all.map((text) => text.includes(wanted))) : [];
    const mentions = (row) => searched.rows[row].includes(wanted) || data.gold[row].some((n) => hits[n]) || chosen.some((each) => hits[each.text[row]]);
    onlyInContext = (row) => (wanted && !mentions(row) ? search.value : null);
    const rows = [...data.id.keys()].filter((row) =>
      run.state[row] !== ABSENT && (setNumber < 0 || data.set[row] === setNumber) && (!inSlice || inSlice.has(row)) && (!wanted || inContext[data.context[row]] || mentions(row)));
    const where = (name) => rows.filter((row) => tests.get(name)(row, run, other));
    const link = (name, words) => Object.assign(element("a", "", `${words} ${count(where(name).length)}`), { href: address({ show: name }) });
    byId("outcome").replaceChildren(...(other ? [link("wins", `${run.label} wins on`), " ", link("losses", `${other.label} wins on`), " ", link("ties", "Neither on")] : []));
    [matching, shown] = [where(show.value), 0];
    byId("count").textContent = `Matching questions: ${count(matching.length)}`;
    byId("questions").replaceChildren();
    byId("saved").replaceChildren();
    showMore();
  }

  // Gives whether the address holds filters. One that names a part of the page leaves them as they are.
  function readAddress() {
    const given = new URLSearchParams(location.hash.slice(1));
    if (!location.hash.includes("=")) return false;
    form.reset();
    for (const field of form.elements) {
      const value = given.get(field.name);
      if (value !== null && (!field.options || [...field.options].some((option) => option.value === value))) field.value = value;
    }
    filter();
    byId("errors").scrollIntoView();
    byId("errors").querySelector("h2").focus({ preventScroll: true });
    return true;
  }

  byId("run").append(...runs.map((run, number) => new Option(run.label, number, number === data.first, number === data.first)));
  byId("versus").append(...runs.map((run, number) => new Option(run.label, number)));
  byId("set").append(...data.sets.map((name) => new Option(name, name)));
  byId("slice").append(...[...slices.keys()].map((name) => new Option(name, name)));
  for (const [label, filters] of Object.entries(groups).filter(([, filters]) => filters.length)) {
    byId("show").append(Object.assign(element("optgroup", "", ...filters.map(([name, text]) => new Option(text, name))), { label }));
  }
  for (const [id, useful] of Object.entries({ versus: several, set: data.sets.length > 1, slice: slices.size })) byId(id).parentElement.hidden = !useful;
  form.addEventListener("input", ({ target }) => {
    const { versus, show } = form.elements;
    if (target === versus && versus.value && show.value === "errors") show.value = "differs";
    if (target === versus && !versus.value && pairedNames.includes(show.value)) show.value = "errors";
    filter();
    history.replaceState(null, "", address());
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", ({ oldURL }) => {
    if (!readAddress() && /#.*=/.test(oldURL)) history.replaceState(null, "", address()); // a jump to a part keeps the filters
  });
  document.addEventListener("click", ({ target }) => target.hash && target.hash === location.hash && readAddress());
  byId("more").addEventListener("click", () => showMore().focus());
  byId("save").addEventListener("click", () => {
    byId("saved").replaceChildren(...saveQuestions(data, contexts, marks, matching, chosen).map((text) => element("p", "", text)));
  });
  // A marked answer stays in the list until the filters change, so that a slip can be taken back.
  marks.addEventListener("change", () => byId("questions").querySelectorAll(".answer").forEach((made) => made.refresh()));
  if (!readAddress()) filter();
}
