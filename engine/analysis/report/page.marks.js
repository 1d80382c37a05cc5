// The verdicts that a person gives in the page, and the scores that follow from them.
const Z = 1.959963984540054; // of a 95% interval
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;

// A mark's key is its set, id and prediction, as in a labels file. Each is stored alone, so that two tabs lose nothing.
class Marks extends EventTarget {
  made = new Map();
  kept = true; // the browser stores them

  constructor(data) {
    super();
    Object.assign(this, { data, prefix: `qaeval ${data.review.key} `, stripped: new Map(data.stripped) });
    this.given = new Map(data.review.labels.map(([set, id, text, correct, audit]) => [JSON.stringify([set, id, text]), { correct, audit }]));
    this.stored((storage) => (storage.setItem("qaeval", ""), storage.removeItem("qaeval")));
    this.load();
    addEventListener("storage", ({ key }) => this.kept && (key ?? this.prefix).startsWith(this.prefix) && this.load());
  }

  stored(use) {
    try {
      use(localStorage);
    } catch {
      this.kept = false;
    }
  }

  load() {
    this.made.clear();
    this.stored((storage) => {
      for (const name of Object.keys(storage).filter((name) => name.startsWith(this.prefix))) {
        const key = name.slice(this.prefix.length), mark = JSON.parse(storage.getItem(name));
        const label = this.given.get(key), taken = label?.correct === mark.correct && label.audit >= mark.audit;
        if (!taken && mark.over === label?.correct) this.made.set(key, mark); // a label that came after the mark wins
      }
    });
    this.changed();
  }

  changed() {
    const marks = [...this.made].map(([key, { audit }]) => [JSON.parse(key), audit]);
    this.ids = new Set(marks.map(([[, id]]) => id));
    this.drawn = new Set(marks.filter(([, audit]) => audit).map(([[set, id]]) => JSON.stringify([set, id])));
    this.dispatchEvent(new Event("change"));
  }

  said(row, run) { return this.stripped.get(run.text[row]) ?? this.data.texts[run.text[row]]; }
  key(row, ...text) { return JSON.stringify([this.data.sets[this.data.set[row]], this.data.id[row], ...text]); }
  canMark(row, run) { return run.state[row] >= RIGHT && run.text[row] > 0; }
  of(row, run) { return this.ids.has(this.data.id[row]) && this.canMark(row, run) ? this.made.get(this.key(row, this.said(row, run))) : undefined; }
  labelled(row, run) { return Boolean(run.labelled[row] || this.of(row, run)); }
  audited(row) { return Boolean(this.data.audit[row]) || (this.ids.has(this.data.id[row]) && this.drawn.has(this.key(row))); }
  correct(row, run) { return this.of(row, run)?.correct ?? Boolean(run.correct[row]); }
  right(row, run) { return this.data.metric === "correct" ? this.correct(row, run) : run.state[row] === RIGHT; }
  reason(row, run) { return this.of(row, run) ? "your mark" : this.data.texts[run.reason[row]]; }

  verdict(row, run) {
    const state = run.state[row];
    if (state < RIGHT) return state === ABSENT ? "Not in this run" : "No gold answer";
    const cause = state === RIGHT || this.right(row, run) ? "" : ` ${this.data.causes[state][1]}.`;
    return `${this.correct(row, run) ? "Right" : "Wrong"}: ${this.reason(row, run)}. F1 ${Math.round(run.f1[row])}.${cause}`;
  }

  // Null takes the mark back. A mark of the audit stays one when it is changed.
  set(row, run, correct, audit = false) {
    const key = this.key(row, this.said(row, run));
    const mark = { correct, audit: audit || Boolean(this.made.get(key)?.audit || this.given.get(key)?.audit), over: this.given.get(key)?.correct };
    if (correct === null) this.made.delete(key);
    else this.made.set(key, mark);
    this.stored((storage) => (correct === null ? storage.removeItem(this.prefix + key) : storage.setItem(this.prefix + key, JSON.stringify(mark))));
    this.changed();
  }

  clear() {
    this.stored((storage) => [...this.made.keys()].forEach((key) => storage.removeItem(this.prefix + key)));
    this.made.clear();
    this.changed();
  }

  // Of two labels for one answer the later wins, so the marks go last.
  save() {
    const labels = [...[...this.given].filter(([key]) => !this.made.has(key)), ...this.made];
    downloadCsv("labels.csv", [["set", "id", "prediction", "correct", "audit"], ...labels.map(([key, { correct, audit }]) => [...JSON.parse(key), correct, audit])]);
  }

  // Macro averages from 0 to 100, over the questions that the audit draws from. Null for a run that has none of them.
  scores(run) {
    const sets = this.data.sets.map(() => ({ count: 0, before: 0, now: 0, scorer: 0, errors: [] }));
    let lacking = 0;
    for (const row of this.data.review.sample) {
      if (run.state[row] < RIGHT) continue;
      const set = sets[this.data.set[row]], correct = Number(this.correct(row, run));
      set.count += 1;
      set.before += run.correct[row];
      set.now += correct;
      set.scorer += run.scorer[row];
      if (!this.audited(row)) continue;
      if (this.labelled(row, run) || !run.text[row]) set.errors.push(correct - run.scorer[row]);
      else lacking += 1;
    }
    const own = sets.filter((set) => set.count), average = (name) => 100 * mean(own.map((set) => set[name] / set.count));
    return own.length ? { before: average("before"), now: average("now"), lacking, audited: lacking > 1 ? null : auditedScore(own) } : null;
  }
}

// As `audited` in audit.py, which gives the reasons.
function auditedScore(sets) {
  const sampled = sets.filter((set) => set.errors.length);
  if (!sampled.length) return null;
  const weights = sampled.flatMap(({ errors }) => errors.map((error) => [1 / (sampled.length * errors.length), error]));
  const [missed, excess] = [1, -1].map((sign) => sum(weights.map(([weight, error]) => (error === sign ? weight : 0))));
  const size = 1 / sum(weights.map(([weight]) => weight ** 2)), unlabelled = 1 - Math.min(...sets.map((set) => set.errors.length / set.count));
  const [up, down] = [missed, excess].map((share) => (share * size + 1) / (size + 2));
  const reach = Z * Math.sqrt((unlabelled * (up + down - (up - down) ** 2)) / (size + 2));
  const score = mean(sets.map((set) => set.scorer / set.count)) + missed - excess;
  const figures = [score, score - reach, score + reach].map((value) => 100 * Math.min(Math.max(value, 0), 1));
  return { figures, labels: weights.length, agreement: 100 * mean(weights.map(([, error]) => !error)) };
}
