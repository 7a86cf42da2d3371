// Shows one section at a time, and draws its charts when it is first opened.

function picker(card, names, axes, first, draw) {
  const menu = card.querySelector("select"), chart = card.querySelector(".chart");
  fill(menu, {}, names.map((name) => element("option", { value: name }, [axes[name]])));
  menu.value = names.includes(first) ? first : names[0];
  menu.onchange = () => chart.replaceChildren(draw(menu.value, axes[menu.value], chart.clientWidth));
  menu.onchange();
  return menu.onchange;
}

function curvesCard(card, { rows, curves, axes }) {
  const trained = rows.filter((row) => row.runs.length);
  const chosen = new Set([trained[0], trained.at(-1)]);
  const pairs = () => trained.map((row, n) => [row, colour(n)]).filter(([row]) => chosen.has(row));
  const redraw = picker(card, curves, axes, curves[0], (...view) => learningCurves(pairs(), ...view));
  fill(card.querySelector(".chips"), {}, trained.map((row, n) => {
    const chip = element("button", { "aria-pressed": chosen.has(row), style: `--colour: ${colour(n)}` }, [row.label]);
    chip.onclick = () => {
      if (!chosen.delete(row)) chosen.add(row);
      chip.setAttribute("aria-pressed", chosen.has(row));
      redraw();
    };
    return chip;
  }));
}

function details(row, run, axes, columns) {
  const scores = Object.fromEntries(Object.entries(run.metrics).map(([name, value]) => [axes[name], value]));
  const lists = Object.entries({ Provenance: run.facts, Scores: scores, Options: row.options });
  const parts = lists.flatMap(([heading, facts]) => [
    element("h3", {}, [heading]),
    element("dl", {}, Object.entries(facts).map(([name, value]) =>
      element("div", {}, [element("dt", {}, [name]), element("dd", {}, [value])]))),
  ]);
  return element("tr", { class: "more" }, [element("td", { colspan: columns }, parts)]);
}

function runsCard(card, { rows, axes, metric }) {
  const commit = (hash = "null") => (hash === "null" ? "" : hash.slice(0, 8) + (hash.endsWith("+") ? "+" : ""));
  const columns = [
    ["Row", "l", (run, row) => row.label],
    ["Seed", "r", (run) => run.seed],
    [axes[metric], "r", (run) => run.metrics[metric]?.toFixed(2)],
    ["Best epoch", "r", (run) => `${run.best} of ${run.epochs.at(-1) ?? "?"}`],
    ["Seconds", "r", (run) => run.seconds?.toFixed(1)],
    ["Commit", "l", (run) => commit(run.facts.commit)],
    ["Device", "l", (run) => run.facts.device],
    ["Finished (UTC)", "l", (run) => run.facts.finished.slice(0, 16).replace("T", " ")],
  ];
  const lines = rows.flatMap((row) => row.runs.map((run) => {
    const cells = columns.map(([, side, read]) => element("td", { class: side }, [read(run, row) ?? ""]));
    const entry = element("tr", { tabindex: 0, title: "Click for the details" }, cells);
    entry.onclick = () => {
      const next = entry.nextElementSibling;
      if (next?.matches(".more")) next.remove();
      else entry.after(details(row, run, axes, columns.length));
    };
    entry.onkeydown = (event) => event.key === "Enter" && entry.click();
    return entry;
  }));
  const head = element("tr", {}, columns.map(([name, side]) => element("th", { class: side }, [name])));
  const body = element("tbody", {}, lines);
  card.querySelector(".scroll").append(element("table", {}, [element("thead", {}, [head]), body]));
  card.querySelector("input").oninput = ({ target }) => {
    const words = target.value.toLowerCase();
    body.replaceChildren();
    fill(body, {}, lines.filter((entry) => entry.textContent.toLowerCase().includes(words)));
  };
}

function familyCard(card, differences) {
  card.querySelector("thead tr").append(element("th"));
  const entries = card.querySelectorAll("tbody tr");
  intervals(differences).forEach((chart, n) => {
    entries[n].lastElementChild.classList.add(differences[n].verdict);
    entries[n].append(element("td", {}, [chart]));
  });
}

function drawSection(section) {
  const source = section.querySelector("script");
  if (!source) return;
  const numbers = JSON.parse(source.textContent);
  source.remove();
  const { rows, metrics, axes, metric, families } = numbers;
  picker(section.querySelector(".boxes"), metrics, axes, metric, (...view) => boxplots(rows, ...view));
  curvesCard(section.querySelector(".curves"), numbers);
  section.querySelectorAll(".family").forEach((card, n) => familyCard(card, families[n]));
  runsCard(section.querySelector(".runs"), numbers);
}

function route() {
  const sections = [...document.querySelectorAll("section")];
  const current = sections.find((section) => `#${section.id}` === location.hash) ?? sections[0];
  for (const section of sections) section.hidden = section !== current;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${current.id}` ? "page" : null;
  }
  drawSection(current);
  scrollTo(0, 0);
}

addEventListener("hashchange", route);
route();
