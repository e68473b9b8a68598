"use strict";
// Names come from the model's author, so they reach the page only as text nodes and attribute values.

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS($("#buffers").namespaceURI, tag), attributes, children);

const sum = (rows, key) => rows.reduce((total, row) => total + (row[key] ?? 0), 0);
const largest = (rows, value) => rows.reduce((most, row) => Math.max(most, value(row) ?? 0), 0);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; ++unit) value /= step;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[unit]}`.trim();
}
const count = (value) => scaled(value, 1000, ["", "k", "M", "G", "T"]);
const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const time = (seconds) => scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);

const arenaBytes = largest(data.buffers, (buffer) => buffer.start + buffer.bytes);
data.calls.forEach((call, index) => (call.index = index));

function showSummary() {
  document.title = $("#title").textContent = data.title || "lodc report";
  const figures = [
    [data.ops.toLocaleString("en"), "ops"],
    [data.calls.length.toLocaleString("en"), "kernel calls"],
    [count(sum(data.variables, "elements")), "parameters"],
    [count(sum(data.calls, "operations")), "operations"],
    [bytes(sum(data.calls, "bytes")), "read and written"],
    [bytes(arenaBytes), "arena"],
  ];
  if (data.runs > 0) figures.push([time(sum(data.calls, "seconds")), "in kernels"]);
  $("#summary").append(...figures.map(([value, name]) => html("div", {}, html("b", {}, value), name)));
  const sizes = data.extents.map(({ name, value }) => `${name} = ${value}`).join(", ");
  if (sizes) $("#sizes").textContent = `Figures are for ${data.runs > 0 ? "the feed's" : "nominal"} sizes: ${sizes}.`;
}

/** Shows the graphs, and returns a function that searches them. */
function showGraphs() {
  const canvas = $("#canvas");
  let picture, whole; // the element, and its size
  let x, y, scale; // the picture's point at the middle of the canvas, and pixels to a point
  let matches = [];
  let current = 0;

  function place() {
    const [width, height] = [canvas.clientWidth / scale, canvas.clientHeight / scale];
    picture?.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
  }
  /** How far a point of the window is from the middle of the canvas. */
  function offset(clientX, clientY) {
    const box = canvas.getBoundingClientRect();
    return [clientX - box.left - box.width / 2, clientY - box.top - box.height / 2];
  }
  function pan(right, down) {
    x += right / scale;
    y += down / scale;
    place();
  }
  function zoom(factor, [right, down] = [0, 0]) {
    pan(right, down);
    scale = Math.min(Math.max(scale * factor, 0.01), 10);
    pan(-right, -down);
  }
  function fit() {
    scale = Math.min(canvas.clientWidth / whole.width, canvas.clientHeight / whole.height, 1.5);
    [x, y] = [whole.width / 2, whole.height / 2];
    place();
  }
  function centre(node) {
    const box = node.getBoundingClientRect();
    pan(...offset(box.left + box.width / 2, box.top + box.height / 2));
  }
  function goToMatch() {
    $("#found").textContent = matches.length > 0 ? `${current + 1} of ${matches.length}` : $("#search").value && "No match";
    if (matches.length === 0) return;
    centre(matches[current]);
    zoom(Math.max(1, 1.2 / scale));
    $("#chosen").textContent = matches[current].querySelector("title")?.textContent ?? "";
  }
  function search(text) {
    $("#search").value = text;
    const nodes = [...canvas.querySelectorAll(".node")];
    const wanted = text.toLowerCase();
    matches = nodes.filter((node) => node.classList.toggle("match", text !== "" && node.textContent.toLowerCase().includes(wanted)));
    canvas.classList.toggle("searching", matches.length > 0);
    current = 0;
    goToMatch();
  }
  function show(index) {
    const graph = data.graphs[index];
    [...$("#views").children].forEach((button, k) => button.setAttribute("aria-pressed", k === index));
    picture = graph.svg && new DOMParser().parseFromString(graph.svg, "image/svg+xml").documentElement;
    canvas.replaceChildren(picture ?? html("p", {}, graph.error));
    const { width, height } = picture?.viewBox.baseVal ?? { width: 1, height: 1 };
    whole = { width, height };
    fit();
    // A picture too large to read whole starts at its top, by its first node.
    if (scale < 0.8) {
      scale = Math.min(Math.max(canvas.clientWidth / width, 0.8), 1.2);
      place();
      if (width * scale > canvas.clientWidth + 1) centre(canvas.querySelector(".node"));
      y = Math.min(height, canvas.clientHeight / scale) / 2;
      place();
    }
    search($("#search").value);
  }

  data.graphs.forEach((graph, index) => {
    $("#views").appendChild(html("button", {}, graph.name)).onclick = () => show(index);
  });
  $("#zoom-in").onclick = () => zoom(1.4);
  $("#zoom-out").onclick = () => zoom(1 / 1.4);
  $("#fit").onclick = fit;
  $("#search").oninput = (event) => search(event.target.value);
  $("#search").onkeydown = (event) => {
    if (event.key !== "Enter" || matches.length === 0) return;
    current = (current + (event.shiftKey ? matches.length - 1 : 1)) % matches.length;
    goToMatch();
  };
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-Math.max(-30, Math.min(event.deltaY, 30)) / 100), offset(event.clientX, event.clientY));
  };
  let held;
  canvas.onpointerdown = (event) => {
    const title = event.target.closest(".node, .edge")?.querySelector("title");
    if (title) $("#chosen").textContent = title.textContent;
    held = event;
  };
  window.onpointermove = (event) => {
    if (!held) return;
    pan(held.clientX - event.clientX, held.clientY - event.clientY);
    held = event;
  };
  window.onpointerup = window.onpointercancel = () => (held = undefined);
  window.onresize = place;
  show(0);
  return search;
}

/** Fills a section's table, which a click on a heading sorts. Returns a function that replaces its rows. */
function showTable(section, columns, rows, sortKey) {
  const mostRows = 1000;
  const body = html("tbody");
  let descending = true;
  const headings = columns.map((column) => html("th", { class: column.style ?? "" }, column.title));

  function cell(column, row) {
    const value = row[column.key];
    const content = value === undefined ? "" : (column.show?.(value, row) ?? value);
    return html("td", { class: column.style ?? "", title: value ?? "" }, content);
  }
  function fill(shown = rows) {
    rows = shown;
    const compare = ({ [sortKey]: a = 0 }, { [sortKey]: b = 0 }) => (a < b ? -1 : a > b ? 1 : 0) * (descending ? -1 : 1);
    const first = (sortKey ? [...rows].sort(compare) : rows).slice(0, mostRows);
    body.replaceChildren(...first.map((row) => html("tr", {}, ...columns.map((column) => cell(column, row)))));
    if (rows.length > mostRows) {
      body.append(html("tr", {}, html("td", { colspan: columns.length }, `and ${rows.length - mostRows} more`)));
    }
    const sorted = columns.findIndex((column) => column.key === sortKey);
    headings.forEach((heading, k) => (heading.ariaSort = k !== sorted ? null : descending ? "descending" : "ascending"));
  }
  columns.forEach((column, k) => {
    headings[k].onclick = () => {
      descending = column.key === sortKey ? !descending : column.style === "number";
      sortKey = column.key;
      fill();
    };
  });
  $(`${section} .table`).append(html("table", {}, html("thead", {}, html("tr", {}, ...headings)), body));
  fill();
  return fill;
}

function showVariables(searchGraph) {
  const link = (name) => Object.assign(html("a", { href: "#graph" }, name), { onclick: () => searchGraph(name) });
  const columns = [
    { title: "Name", key: "name", style: "code", show: link },
    { title: "Type", key: "type", style: "code" },
    { title: "Kind", key: "kind", show: (kind) => html("span", { class: `tag ${kind}` }, kind) },
    { title: "Op", key: "op" },
    { title: "Source", key: "source" },
  ];
  const fill = showTable("#variables", columns, data.variables);
  $("#filter").oninput = (event) => {
    const wanted = event.target.value.toLowerCase();
    fill(data.variables.filter((row) => columns.some(({ key }) => row[key].toLowerCase().includes(wanted))));
  };
}

/** A table of the calls, by their share of `key`. */
function showCalls(section, key, figures) {
  const total = sum(data.calls, key) || 1;
  const most = largest(data.calls, (call) => call[key]) || 1;
  const bar = (value, call) =>
    html("div", { class: `share ${call.role}` }, html("div", { style: `width: ${(100 * value) / most}%` }));
  const columns = [
    { title: "Call", key: "index", style: "number" },
    { title: "Kernel", key: "kernel", style: "code" },
    { title: "Result", key: "result", style: "code" },
    ...figures.map((figure) => ({ style: "number", ...figure })),
    { title: "Share", key, style: "number", show: (value) => `${((100 * value) / total).toFixed(1)}%` },
    { title: "", key, show: bar },
    { title: "Source", key: "source" },
  ];
  showTable(section, columns, data.calls, key);
}

function showCost() {
  for (const [name, formula] of [["Operations", data.cost.operations], ["Bytes", data.cost.bytes]]) {
    $("#formulas").append(html("dt", {}, name), html("dd", {}, formula));
  }
  showCalls("#cost", "operations", [
    { title: "Operations", key: "operations", show: count },
    { title: "Bytes", key: "bytes", show: bytes },
  ]);
}

function showArena() {
  const chart = $("#buffers");
  const [left, right, top, bottom] = [64, 1190, 10, 364];
  const calls = data.calls.length;
  const xOf = (call) => left + ((right - left) * Math.min(call, calls)) / Math.max(calls, 1);
  const yOf = (address) => bottom - ((bottom - top) * address) / Math.max(arenaBytes, 1);

  const byteStep = 2 ** Math.ceil(Math.log2(Math.max(arenaBytes / 8, 1)));
  for (let address = 0; address <= arenaBytes; address += byteStep) {
    const y = yOf(address);
    chart.append(svg("line", { x1: left, x2: right, y1: y, y2: y }));
    chart.append(svg("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, bytes(address)));
  }
  const decade = 10 ** Math.floor(Math.log10(Math.max(calls / 20, 1)));
  const callStep = decade * [1, 2, 5, 10].find((factor) => calls <= 20 * decade * factor);
  for (let call = 0; call < calls; call += callStep) {
    chart.append(svg("text", { x: xOf(call + 0.5), y: bottom + 15, "text-anchor": "middle" }, call));
  }
  chart.append(svg("text", { x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" }, "kernel call"));

  const changes = new Array(calls + 2).fill(0);
  for (const buffer of data.buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
    const [x, y] = [xOf(buffer.first), yOf(buffer.start + buffer.bytes)];
    const [width, height] = [xOf(buffer.last + 1) - x, yOf(buffer.start) - y];
    const writer = data.calls[buffer.first];
    const names = buffer.names.join(", ") || "scratch";
    const end = buffer.last < calls ? `call ${buffer.last}` : "the end";
    const text = `${names}\n${bytes(buffer.bytes)} at offset ${buffer.start}, from call ${buffer.first} (${writer?.kernel}) to ${end}`;
    const box = chart.appendChild(svg("rect", { x, y, width, height, class: writer?.role }, svg("title", {}, text)));
    box.onpointerenter = () => ($("#buffer").textContent = text);
    const room = Math.floor((width - 6) / 5.6);
    if (height < 13 || room < 6) continue;
    const label = names.length > room ? `${names.slice(0, room - 1)}…` : names;
    chart.append(svg("text", { x: x + 4, y: y + height / 2 + 3.5, class: "name" }, label));
  }
  let live = 0;
  const peak = largest(changes, (change) => (live += change));
  $("#arena-note").textContent =
    `${data.buffers.length} buffers of ${bytes(sum(data.buffers, "bytes"))} in all share ${bytes(arenaBytes)}. ` +
    `At most ${bytes(peak)} are live at once. Each has the colour of the call that first writes it.`;
}

function showProfile() {
  if (data.runs === 0) {
    $("#profile-note").textContent = "Give the report a feed to time each call.";
    return;
  }
  $("#profile-note").textContent =
    `The median of ${data.runs} runs, after one to warm up. Of two calls that ran side by side, the first has the time.`;
  const total = sum(data.calls, "seconds");
  for (const call of data.calls.filter((each) => each.seconds > 0)) {
    call.rate = call.operations / call.seconds / 1e9;
    call.bandwidth = call.bytes / call.seconds / 1e9;
    const title = `${call.index}: ${call.kernel}, ${time(call.seconds)}`;
    $("#timeline").append(html("div", { class: call.role, style: `width: ${(100 * call.seconds) / total}%`, title }));
  }
  showCalls("#profile", "seconds", [
    { title: "Time", key: "seconds", show: time },
    { title: "Gop/s", key: "rate", show: (rate) => rate.toFixed(1) },
    { title: "GB/s", key: "bandwidth", show: (rate) => rate.toFixed(1) },
  ]);
}

showSummary();
showVariables(showGraphs());
showCost();
showArena();
showProfile();
