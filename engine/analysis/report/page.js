"use strict";
// The report's buttons and its browser of errors. Users' text only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const { errors, exports: files } = JSON.parse(byId("data").textContent);
const PAGE = 25;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

for (const button of document.querySelectorAll("[data-file]")) {
  button.addEventListener("click", () => {
    const href = URL.createObjectURL(new Blob([files[button.dataset.file]], { type: "text/plain" }));
    Object.assign(document.createElement("a"), { href, download: button.dataset.file }).click();
  });
}

for (const question of errors.questions) {
  question.answers = question.answers.map((a) => a && { text: a[0], f1: a[1], right: a[2], start: a[3], cut: a[4] });
}

const KINDS = {
  wrong: () => true,
  missed: (question, answer) => answer.f1 === 0,
  partly: (question, answer) => answer.f1 > 0,
  alone: (question) => question.answers.some((other) => other?.right),
  rare: (question) => question.rare,
  cut: (question, answer) => answer.cut,
};

// Where `text` stands in `context`: as whole words if it does anywhere, in any letter case.
function places(context, text) {
  if (!text?.trim()) return [];
  const literal = text.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  for (const pattern of [`(?<![\\p{L}\\p{N}])${literal}(?![\\p{L}\\p{N}])`, literal]) {
    const found = [...context.matchAll(new RegExp(pattern, "giu"))];
    if (found.length) return found.map((match) => [match.index, match.index + match[0].length]);
  }
  return [];
}

function marked(context, gold, answer) {
  // A span's start counts code points, and a string's indices count UTF-16 units.
  const start = answer.start < 0 ? -1 : Array.from(context).slice(0, answer.start).join("").length;
  const ranges = {
    gold: gold.flatMap((text) => places(context, text)),
    predicted: start < 0 ? places(context, answer.text) : [[start, start + answer.text.length]],
  };
  const cuts = [...new Set([0, context.length, ...Object.values(ranges).flat(2)])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, number) => {
    const from = cuts[number];
    const kinds = Object.keys(ranges).filter((kind) => ranges[kind].some(([a, b]) => a <= from && end <= b));
    return kinds.length ? element("mark", kinds.join(" "), context.slice(from, end)) : context.slice(from, end);
  });
}

const said = (answer) => `${answer.text === null ? "(no prediction)" : answer.text || "(empty)"} (F1 ${answer.f1})`;

function card(question, run) {
  const answer = question.answers[run];
  const others = question.answers.flatMap((other, number) =>
    other && number !== run ? [element("p", "", `${errors.runs[number]}: ${said(other)}`)] : []);
  return element(
    "article", "",
    element("p", "note", `${question.set}, ${question.id}`),
    element("h3", "", question.text),
    element("p", "", element("b", "", "Gold: "), question.gold.join(" | ")),
    element("p", "", element("b", "", "Predicted: "), said(answer)),
    ...(others.length ? [element("details", "", element("summary", "", "Other runs"), ...others)] : []),
    element("p", "context", ...marked(errors.contexts[question.context], question.gold, answer)),
  );
}

let waiting = [];

function showMore() {
  const cards = waiting.splice(0, PAGE).map((question) => card(question, Number(byId("run").value)));
  byId("questions").append(...cards);
  for (const context of cards.map((made) => made.querySelector(".context"))) {
    context.scrollTop = ((context.querySelector(".predicted") ?? context.querySelector("mark"))?.offsetTop ?? 0) - 48;
  }
  byId("more").hidden = !waiting.length;
}

function filter() {
  const [run, set, kind] = [Number(byId("run").value), byId("set").value, KINDS[byId("kind").value]];
  const wanted = byId("search").value.trim().toLowerCase();
  waiting = errors.questions.filter((question) => {
    const answer = question.answers[run];
    if (!answer || answer.right || (set && question.set !== set) || !kind(question, answer)) return false;
    return [question.id, question.text, answer.text ?? "", ...question.gold].some((t) => t.toLowerCase().includes(wanted));
  });
  byId("count").textContent = `Matching questions: ${waiting.length.toLocaleString("en")}`;
  byId("questions").replaceChildren();
  showMore();
}

byId("run").append(...errors.runs.map((label, number) => new Option(label, number)));
byId("set").append(...[...new Set(errors.questions.map((question) => question.set))].map((name) => new Option(name, name)));
byId("filters").addEventListener("input", filter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
filter();
