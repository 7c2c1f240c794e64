"use strict";
// The questions of each board: filter them, and open one. Data only ever becomes text nodes.

const PAGE = 25;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function explore(explorer) {
  const { ids, key, rows, runs, fields, suspects, texts } = JSON.parse(
    explorer.querySelector(".data").textContent,
  );
  const replies = explorer.querySelectorAll(".replies"); // parsed when their question is opened
  const form = explorer.querySelector("form");
  const list = explorer.querySelector(".found");
  const more = explorer.querySelector(".more");
  const { right, wrong, slice, text } = form.elements;

  // For each choice of "who", the share of its runs that are right on each question.
  const shares = (some) =>
    ids.map((_, i) => some.filter((run) => run.choices[i] === key[i]).length / some.length);
  const all = shares(runs);
  const share = new Map(rows.map((row, n) => [row.id, shares(runs.filter((x) => x.row === n))]));
  const searched = ids.map((id, i) => [id, ...(texts?.[i] ?? [])].join("\n").toLowerCase());

  const slices = [["any", () => true]];
  if (suspects.length) slices.push(["suspect keys", (i) => suspects.includes(ids[i])]);
  for (const [field, values] of fields) {
    for (const value of [...new Set(values)].sort()) {
      slices.push([`${field}: ${value}`, (i) => values[i] === value]);
    }
  }
  slice.append(...slices.map(([name]) => new Option(name)));
  for (const select of [right, wrong]) {
    select.append(new Option("any", ""), new Option("every run", "all"));
    select.append(...rows.map((row) => new Option(row.name, row.id)));
  }

  function passes(i) {
    const [ours, theirs] = [right, wrong].map((select) => share.get(select.value)?.[i]);
    if ((right.value === "all" && all[i] < 1) || (wrong.value === "all" && all[i] > 0)) return false;
    return (ours ?? 1) > (theirs ?? 0); // with seeds: right more often
  }

  function samples(found) {
    return found.map(([letter, thinking, reply], n) =>
      make(
        "details",
        {},
        make("summary", {}, found.length > 1 ? `sample ${n + 1}: ${letter ?? "no answer"}` : "read"),
        thinking && make("p", { className: "text thinking" }, thinking),
        make("p", { className: "text" }, reply),
      ),
    );
  }

  function answers(i) {
    const written = replies.length ? JSON.parse(replies[i].textContent) : [];
    return runs.map((run, n) => {
      const choice = run.choices[i];
      const outcome = choice === key[i] ? "right" : "wrong";
      const sure = run.scale && choice !== "-" && `${run.scale} ${run.confidences[i].toFixed(2)}`;
      const found = written[n] ?? [];
      const brief = found.length === 1 && !found[0][1] && found[0][2].length <= 80 && found[0][2];
      const cells = [
        make("td", { className: "name first" }, run.name),
        make("td", { className: outcome }, `${choice === "-" ? "no answer" : choice}, ${outcome}`),
        make("td", {}, sure),
        make("td", {}, ...(brief ? [brief !== choice && brief] : samples(found))),
      ];
      return make("tbody", {}, make("tr", {}, ...cells));
    });
  }

  function opened(i) {
    const [question, ...options] = texts?.[i] ?? [];
    const items = options.map((option, n) => {
      const isKey = n === key.charCodeAt(i) - 65;
      return make("li", { className: isKey ? "right" : "" }, option, isKey && " (the key)");
    });
    const headers = ["run", "choice", runs.some((x) => x.scale) && "confidence", replies.length && "reply"];
    const head = make("thead", {}, make("tr", {}, ...headers.map((x) => make("th", {}, x))));
    return make(
      "div",
      { className: "opened" },
      question && make("p", { className: "text" }, question),
      question && make("ol", {}, ...items),
      make("p", { className: "note" }, fields.map(([x, values]) => `${x}: ${values[i]}`).join("; ")),
      make("table", {}, head, ...answers(i)),
    );
  }

  function question(i) {
    const facts = `key ${key[i]}, ${Math.round(all[i] * runs.length)} of ${runs.length} right`;
    const start = texts && make("span", {}, texts[i][0].slice(0, 200));
    const details = make("details", {}, make("summary", {}, ids[i], make("span", {}, facts), start));
    details.addEventListener("toggle", () => details.append(opened(i)), { once: true });
    return details;
  }

  let found = [];
  function extend() {
    const shown = list.children.length;
    list.append(...found.slice(shown, shown + PAGE).map(question));
    more.hidden = list.children.length === found.length;
  }

  function filter() {
    const words = text.value.trim().toLowerCase();
    const inSlice = slices[slice.selectedIndex][1];
    found = [...ids.keys()].filter((i) => passes(i) && inSlice(i) && searched[i].includes(words));
    explorer.querySelector("[role=status]").textContent = `${found.length} of ${ids.length} questions`;
    list.replaceChildren();
    extend();
    if (found.length === 1) list.firstChild.open = true;
  }

  more.addEventListener("click", extend);
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => setTimeout(filter));
  for (const link of explorer.parentElement.querySelectorAll("[data-right], [data-text]")) {
    link.addEventListener("click", () => {
      for (const input of [right, wrong, text]) input.value = link.dataset[input.name] ?? "";
      slice.selectedIndex = 0;
      filter();
    });
  }
  filter();
}

document.querySelectorAll(".explorer").forEach(explore);
