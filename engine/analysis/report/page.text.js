// Text on the page and in saved files. Users' text only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const MOST_HIGHLIGHTS = 100;
const ABSENT = -3, UNSCORED = -2, RIGHT = -1; // any other state of an answer is the number of its cause
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A cell is a text, a figure that is already written out, or null.
function table(header, rows) {
  const kept = header.flatMap((_, column) => (rows.some((row) => row[column] !== null) ? [column] : []));
  const cell = (tag, column, text) => {
    const made = element(tag, column ? "" : "text", text ?? "-");
    made.dataset.label = header[column];
    return made;
  };
  const line = (tag, cells) => element("tr", "", ...kept.map((column) => cell(tag, column, cells[column])));
  return element("table", kept.length > 4 ? "wide" : "", element("thead", "", line("th", header)), element("tbody", "", ...rows.map((row) => line("td", row))));
}

function download(name, text) {
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(new Blob([text])), download: name }).click();
}

// A spreadsheet runs what starts like a formula, so that gets an apostrophe, which qaeval takes off again.
// Without the byte-order mark, Excel does not read a CSV as UTF-8.
function downloadCsv(name, rows) {
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^(?='*[^\S\ufeff]*[=+@-])/, "'").replaceAll('"', '""')}"` : value ?? "");
  download(name, `\ufeff${rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("")}`);
}

// Where `text` stands in `context`: as whole words if it does anywhere, in any letter case.
function places(context, text) {
  if (!text?.trim() || text.length > 2000) return [];
  const literal = text.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const found = [...context.matchAll(new RegExp(literal, "giu"))].map((match) => [match.index, match.index + match[0].length]);
  const whole = found.filter(([start, end]) => !/[\p{L}\p{N}]/u.test(context.charAt(start - 1) + context.charAt(end)));
  return (whole.length ? whole : found).slice(0, MOST_HIGHLIGHTS);
}

// `start` is a span's, in code points, or less than 0 for an answer with no place.
function highlighted([context, offset, length], gold, text = null, start = -1, sought = null) {
  if (!length) return [];
  const characters = Array.from(context), inside = start >= offset && start < offset + characters.length;
  const at = inside ? characters.slice(0, start - offset).join("").length : 0;
  const ranges = {
    gold: gold.flatMap((answer) => places(context, answer)),
    predicted: start < 0 ? places(context, text) : inside ? [[at, Math.min(at + text.length, context.length)]] : [],
    found: places(context, sought),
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

const answerText = (text) => (text === null ? "(no prediction)" : text.trim() ? text : "(no answer)");
const golds = (data, row) => data.gold[row].map((number) => data.texts[number]);

function questionParts(data, row) {
  const gold = [...new Set(golds(data, row))].join(" | ") || (data.unanswerable[row] ? "(no answer)" : "(none given)");
  return [
    element("p", "note", `${data.sets[data.set[row]]}, ${data.id[row]}`),
    element("h3", "", data.question[row].trim() || "(blank question)"),
    element("p", "", "Gold: ", element("b", "", gold)),
  ];
}

function scrollToHighlights(cards) {
  const boxes = cards.flatMap((card) => card.querySelector(".context") ?? []);
  const tops = boxes.map((box) => (box.querySelector(".found") ?? box.querySelector(".predicted") ?? box.querySelector("mark"))?.offsetTop ?? 0);
  boxes.forEach((box, number) => (box.scrollTop = tops[number] - 48));
}
