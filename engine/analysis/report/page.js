"use strict";
// The report's buttons and its list of questions. Users' text only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const PAGE = 25, MOST_MARKS = 100;
const ABSENT = -3, UNSCORED = -2, RIGHT = -1; // any other state of an answer is the number of its cause
const count = (number) => number.toLocaleString("en");
const folded = (text) => text.normalize("NFC").toLowerCase();

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function unpack(id) {
  const binary = atob(byId(id).textContent), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function download(name, text) {
  const mark = name.endsWith(".csv") ? "\ufeff" : ""; // without it, Excel does not read a CSV as UTF-8
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(new Blob([mark, text])), download: name }).click();
}

// Where `text` stands in `context`: as whole words if it does anywhere, in any letter case.
function places(context, text) {
  if (!text?.trim() || text.length > 2000) return [];
  const literal = text.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const found = [...context.matchAll(new RegExp(literal, "giu"))].map((match) => [match.index, match.index + match[0].length]);
  const whole = found.filter(([start, end]) => !/[\p{L}\p{N}]/u.test(context.charAt(start - 1) + context.charAt(end)));
  return (whole.length ? whole : found).slice(0, MOST_MARKS);
}

// `start` is a span's, in code points, or less than 0 for an answer with no place.
function marked([context, offset, length], gold, text, start) {
  const characters = Array.from(context), inside = start >= offset && start < offset + characters.length;
  const at = inside ? characters.slice(0, start - offset).join("").length : 0;
  const ranges = {
    gold: gold.flatMap((answer) => places(context, answer)),
    predicted: start < 0 ? places(context, text) : inside ? [[at, Math.min(at + text.length, context.length)]] : [],
  };
  const cuts = [...new Set([0, context.length, ...Object.values(ranges).flat(2)])].sort((a, b) => a - b);
  const pieces = cuts.slice(1).map((end, number) => {
    const from = cuts[number];
    const kinds = Object.keys(ranges).filter((kind) => ranges[kind].some(([a, b]) => a <= from && end <= b));
    return kinds.length ? element("mark", kinds.join(" "), context.slice(from, end)) : context.slice(from, end);
  });
  const box = Object.assign(element("p", "context", ...pieces), { tabIndex: 0 });
  if (characters.length === length) return [box];
  const kept = characters.length ? `only ${count(characters.length)} of this context's ${count(length)} characters are here` : "this context is left out";
  return [box, element("p", "note cut", `To keep the file small, ${kept}. The run's contexts.jsonl has all of it.`)];
}

function csvCell(value) {
  if (typeof value === "number") return value;
  return `"${(value ?? "").replace(/^(?=\s*[=+@-])/, "'").replaceAll('"', '""')}"`; // a spreadsheet runs what starts like a formula
}

function browse(data, contexts) {
  const { runs, texts, causes } = data, form = byId("filters"), agreed = new Set(data.agreed);
  const slices = new Map(data.slices.map(([name, rows]) => [name, new Set(rows)]));
  const golds = (row) => data.gold[row].map((number) => texts[number]);
  const wrong = (row, run) => run.state[row] >= 0;
  const paired = (test) => (row, run, other) => run.state[row] >= RIGHT && other.state[row] >= RIGHT && test(run.f1[row] - other.f1[row]);
  const found = causes.map((cause, number) => [...cause, number]).filter(([, , number]) => runs.some((run) => run.state.includes(number)));
  const several = runs.length > 1;
  // Groups of filters. Each has its name in the address, its label, and its test.
  const groups = {
    Answers: [
      ["errors", "Every error", wrong],
      ["all", "Every question", () => true],
      ["right", "Exactly right", (row, run) => run.state[row] === RIGHT],
      ["missed", "No word right", (row, run) => wrong(row, run) && !run.f1[row]],
      ["partly", "Partly right", (row, run) => wrong(row, run) && run.f1[row] > 0],
      ["rare", "Errors on rare characters", (row, run) => wrong(row, run) && data.rare[row]],
      ["cut", "Errors on cut or windowed contexts", (row, run) => wrong(row, run) && run.cut[row]],
    ],
    "Errors by cause": found.map(([name, label, number]) => [name, label, (row, run) => run.state[row] === number]),
    "With all runs": !several ? [] : [
      ["alone", "Wrong, and another run is right", (row, run) => wrong(row, run) && runs.some((other) => other.state[row] === RIGHT)],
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
  let matching = [], shown = 0, chosen = [], searched;

  function verdict(row, run) {
    const state = run.state[row];
    if (state < RIGHT) return state === ABSENT ? "Not in this run" : "No gold answer";
    return state === RIGHT ? "Right" : `F1 ${Math.round(run.f1[row])}. ${causes[state][1]}`;
  }

  function answer(row, run) {
    const text = texts[run.text[row]];
    const said = element("p", "", element("b", "", text === null ? "(no prediction)" : text || "(no answer)"));
    return element("div", "", element("p", "note", run.label), said, element("p", "note", verdict(row, run)));
  }

  function card(row) {
    const [run] = chosen, others = runs.filter((other) => !chosen.includes(other) && other.state[row] !== ABSENT);
    const gold = golds(row).join(" | ") || (data.unanswerable[row] ? "(no answer)" : "(none given)");
    const answers = (some) => element("div", "answers", ...some.map((each) => answer(row, each)));
    const made = element(
      "article", "",
      element("p", "note", `${data.sets[data.set[row]]}, ${data.id[row]}`),
      element("h3", "", data.question[row].trim() || "(blank question)"),
      element("p", "", "Gold: ", element("b", "", gold)),
      answers(chosen),
      ...(others.length ? [element("details", "", element("summary", "", "Other runs"), answers(others))] : []),
      ...marked(contexts[data.context[row]], golds(row), texts[run.text[row]], run.start[row]),
    );
    return Object.assign(made, { tabIndex: -1 });
  }

  function showMore() {
    const cards = matching.slice(shown, (shown += PAGE)).map(card);
    byId("questions").append(...cards);
    const boxes = cards.map((made) => made.querySelector(".context"));
    const tops = boxes.map((box) => (box.querySelector(".predicted") ?? box.querySelector("mark"))?.offsetTop ?? 0);
    boxes.forEach((box, number) => (box.scrollTop = tops[number] - 48));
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
    if (wanted) searched ??= { texts: texts.map((text) => folded(text ?? "")), rows: data.id.map((id, row) => folded(`${id}\n${data.question[row]}`)) };
    const hits = wanted && searched.texts.map((text) => text.includes(wanted));
    const mentions = (row) => searched.rows[row].includes(wanted) || data.gold[row].some((n) => hits[n]) || chosen.some((each) => hits[each.text[row]]);
    const rows = [...data.id.keys()].filter((row) =>
      run.state[row] !== ABSENT && (setNumber < 0 || data.set[row] === setNumber) && (!inSlice || inSlice.has(row)) && (!wanted || mentions(row)));
    const where = (name) => rows.filter((row) => tests.get(name)(row, run, other));
    const link = (name, words) => Object.assign(element("a", "", `${words} ${count(where(name).length)}`), { href: address({ show: name }) });
    byId("outcome").replaceChildren(...(other ? [link("wins", `${run.label} wins on`), " ", link("losses", `${other.label} wins on`), " ", link("ties", "Neither on")] : []));
    [matching, shown] = [where(show.value), 0];
    byId("count").textContent = `Matching questions: ${count(matching.length)}`;
    byId("questions").replaceChildren();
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

  function saveCsv() {
    const header = ["set", "id", "question", "answers", ...chosen.flatMap((run) => ["prediction", "f1", "cause"].map((name) => (chosen[1] ? `${run.label}: ${name}` : name)))];
    const cells = (row, run) => [texts[run.text[row]], run.state[row] > UNSCORED ? run.f1[row] : "", causes[run.state[row]]?.[0]];
    const rows = matching.map((row) => [data.sets[data.set[row]], data.id[row], data.question[row], JSON.stringify(golds(row)), ...chosen.flatMap((run) => cells(row, run))]);
    download("questions.csv", `${[header, ...rows].map((row) => row.map(csvCell).join(",")).join("\r\n")}\r\n`);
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
  byId("save").addEventListener("click", saveCsv);
  for (const button of document.querySelectorAll("[data-file]")) {
    button.addEventListener("click", () => download(button.dataset.file, data.exports[button.dataset.file]));
  }
  if (!readAddress()) filter();
}

let openedToPrint = [];
addEventListener("beforeprint", () => {
  openedToPrint = [...document.querySelectorAll("header details:not([open]), #details details:not([open])")];
  for (const details of openedToPrint) details.open = true;
});
addEventListener("afterprint", () => openedToPrint.forEach((details) => (details.open = false)));

Promise.all([unpack("records"), unpack("contexts")]).then(([data, contexts]) => browse(data, contexts));
