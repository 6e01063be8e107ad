// Draws the values of explorer.py. Users' text enters the page only as text nodes.
const MISSING_SHADE = 255;
const MAX_LEGEND_ENTRIES = 40;
const MAP_SIDE_PIXELS = 540;
const MARGIN = 0.15; // around the map, in lattice units

const getElement = (id) => document.getElementById(id);
const decodeBytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const formatInteger = (count) => count.toLocaleString("en");
const formatShare = (share) => (share === undefined ? "" : `${(100 * share).toFixed(1)}%`);

const data = JSON.parse(getElement("explorer-data").textContent);
const { positions, corners, shape } = data;
const layers = [...data.views, ...data.elements];
for (const layer of layers) layer.shades &&= decodeBytes(layer.shades);
const pixels = data.images && decodeBytes(data.images.pixels);
const [map, cursor, colouring] = ["map", "cursor", "colouring"].map(getElement);

// The selection starts at the neuron with most rows.
let selected = data.hits?.reduce((best, count, i) => (count > data.hits[best] ? i : best), 0) ?? 0;
let shown = null;

function createElement(tag, children = [], style = {}) {
  const element = document.createElement(tag);
  element.append(...children);
  Object.assign(element.style, style);
  return element;
}

function computeRange(axis) {
  const offsets = corners.map((corner) => corner[axis]);
  const last = positions.reduce((high, position) => Math.max(high, position[axis]), 0);
  const start = Math.min(...offsets) - MARGIN;
  return [start, last + Math.max(...offsets) + MARGIN - start];
}

const [[left, width], [top, height]] = [0, 1].map(computeRange);
const cellPixels = Math.min(MAP_SIDE_PIXELS / Math.max(width, height), 90);
// A line of neurons is stretched vertically, or it would be too thin to point at.
const [mapWidth, mapHeight] = [Math.max(width * cellPixels, 60), Math.max(height * cellPixels, 60)];
const toPixels = (x, y) => [((x - left) * mapWidth) / width, ((y - top) * mapHeight) / height];

function resetCanvas(canvas) {
  const ratio = Math.max(devicePixelRatio, 2);
  [canvas.width, canvas.height] = [mapWidth * ratio, mapHeight * ratio];
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  context.lineCap = context.lineJoin = "round";
  return context;
}

function traceCell(context, neuron) {
  const [x, y] = positions[neuron];
  context.beginPath();
  for (const [dx, dy] of corners) context.lineTo(...toPixels(x + dx, y + dy));
  context.closePath();
}

function strokeWithOutline(context, colour, lineWidth) {
  Object.assign(context, { strokeStyle: "#000", lineWidth: 2.4 * lineWidth }).stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth }).stroke();
}

function getColour(layer, neuron) {
  if (layer.codes) return layer.colours[layer.codes[neuron]] ?? "#f2f2f2";
  return data.ramps[layer.ramp][layer.shades[neuron]] ?? "#000";
}

function createLegendEntry(name, background) {
  const swatch = createElement("span", [], { background });
  const entry = createElement("span", [swatch, name]);
  [swatch.className, entry.className] = ["swatch", "entry"];
  return entry;
}

function createLegend(layer) {
  if (layer.codes) {
    const codes = [...new Set(layer.codes)].filter((code) => code >= 0).sort((a, b) => a - b);
    const entries = codes
      .slice(0, MAX_LEGEND_ENTRIES)
      .map((code) => createLegendEntry(layer.names[code], layer.colours[code]));
    const omittedCount = codes.length - entries.length;
    return omittedCount ? [...entries, `and ${formatInteger(omittedCount)} more`] : entries;
  }
  const ticks = layer.ticks.map(([x, text]) => createElement("span", [text], { left: `${100 * x}%` }));
  const background = `linear-gradient(to right, ${data.ramps[layer.ramp]})`;
  const ramp = Object.assign(createElement("div", ticks, { background }), { className: "ramp" });
  return layer.shades.includes(MISSING_SHADE) ? [ramp, createLegendEntry("no rows", "#000")] : [ramp];
}

function drawMap() {
  const layer = layers[colouring.selectedIndex];
  const context = resetCanvas(map);
  context.lineWidth = 0.5;
  for (const neuron of positions.keys()) {
    traceCell(context, neuron);
    context.fillStyle = context.strokeStyle = getColour(layer, neuron);
    context.fill();
    // Large cells get an outline. On small ones, the stroke closes the seams of antialiasing.
    if (cellPixels > 12) context.strokeStyle = "#8888";
    context.stroke();
  }
  context.beginPath();
  for (const [x0, y0, x1, y1] of data.boundaries ?? []) {
    context.moveTo(...toPixels(x0, y0));
    context.lineTo(...toPixels(x1, y1));
  }
  strokeWithOutline(context, "#fff", Math.min(cellPixels / 10, 1.2));
  getElement("legend").replaceChildren(...createLegend(layer));
}

function fillTable(id, caption, header, rows) {
  const createRow = (tag, cells) => createElement("tr", cells.map((x) => createElement(tag, [x])));
  getElement(id).replaceChildren(
    createElement("caption", [caption]),
    createElement("thead", rows.length ? [createRow("th", header)] : []),
    createElement("tbody", rows.map((cells) => createRow("td", cells))),
  );
}

function createBar(fraction, background) {
  const bar = createElement("div", [], { width: `${100 * fraction}%`, background });
  return Object.assign(bar, { className: "bar" });
}

function describeNeuron(neuron) {
  let rest = neuron;
  const coordinates = shape.toReversed().map((side) => {
    const index = rest % side;
    rest = (rest - index) / side;
    return index;
  });
  const parts = [`Neuron ${neuron} at (${coordinates.reverse().join(", ")})`];
  const count = data.hits?.[neuron];
  if (data.hits) parts.push(`${formatInteger(count)} ${count === 1 ? "row" : "rows"}`);
  for (const layer of [layers[data.segmentView], layers[data.labelView]]) {
    const name = layer?.names[layer.codes[neuron]];
    if (name !== undefined) parts.push(`${layer.name}: ${name}`);
  }
  return parts.join(" · ");
}

function showShares(neuron) {
  const { names, colours, name } = layers[data.labelView];
  const { votes, totals, overall } = data.labels;
  const total = totals[neuron];
  const createRow = (label, count, colour, share) => [
    label,
    createBar(count / total, colour),
    formatShare(count / total),
    formatShare(share),
  ];
  const rows = votes[neuron].map(([i, count]) => createRow(names[i], count, colours[i], overall[i]));
  const otherCount = votes[neuron].reduce((rest, [, count]) => rest - count, total);
  if (rows.length && otherCount) rows.push(createRow("(others)", otherCount, "#999"));
  const caption = rows.length ? `Class shares of ${formatInteger(total)} labelled` : "";
  fillTable("shares", caption, [name, "", "neuron", "all"], rows);
}

function showProfile(neuron) {
  const rows = data.elements.map((layer) => [
    layer.name,
    createBar(layer.shades[neuron] / (MISSING_SHADE - 1), getColour(layer, neuron)),
    layer.texts[neuron],
    layer.mean,
  ]);
  const suffix = ` (the ${rows.length} most informative of ${formatInteger(data.order)})`;
  const caption = `Profile: the neuron's weights${rows.length < data.order ? suffix : ""}`;
  fillTable("profile", caption, ["column", "low to high", "neuron", "map"], rows);
}

function showRows(neuron) {
  const [rows, count] = [data.rows.ofNeuron[neuron], data.hits[neuron]];
  let caption = count ? "Its rows, nearest first" : "It wins no rows.";
  if (rows.length < count) {
    caption = `The nearest ${rows.length} of its ${formatInteger(count)} rows; map --out lists all`;
  }
  fillTable("rows", caption, data.rows.header, rows);
}

function showImage(neuron) {
  const [rowCount, columnCount, channelCount] = data.images.shape;
  const image = new ImageData(columnCount, rowCount);
  image.data.fill(255);
  for (let pixel = 0; pixel < rowCount * columnCount; pixel++) {
    const offset = (neuron * rowCount * columnCount + pixel) * channelCount;
    for (const i of [0, 1, 2]) image.data[4 * pixel + i] = pixels[offset + (i % channelCount)];
  }
  const canvas = getElement("image");
  Object.assign(canvas, { width: columnCount, height: rowCount, hidden: false });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function showNeuron(neuron) {
  const context = resetCanvas(cursor);
  traceCell(context, neuron);
  strokeWithOutline(context, "#fff", 1.5);
  traceCell(context, selected);
  strokeWithOutline(context, "#ff3b6b", 2.5);
  if (neuron === shown) return;
  shown = neuron;
  getElement("status").textContent = describeNeuron(neuron);
  showProfile(neuron);
  if (data.labels) showShares(neuron);
  if (data.rows) showRows(neuron);
  if (data.images) showImage(neuron);
}

function selectNeuron(neuron) {
  selected = neuron;
  showNeuron(neuron);
}

/** Return the neuron under the pointer or, outside every cell, the selected one. */
function findNeuron(event) {
  const box = map.getBoundingClientRect();
  const x = left + ((event.clientX - box.left) / box.width) * width;
  const y = top + ((event.clientY - box.top) / box.height) * height;
  let [nearest, minDistance] = [selected, Math.hypot(...corners[0])];
  for (const [neuron, position] of positions.entries()) {
    const distance = Math.hypot(position[0] - x, position[1] - y);
    if (distance < minDistance) [nearest, minDistance] = [neuron, distance];
  }
  return nearest;
}

function handleKey(event) {
  if (event.metaKey || event.ctrlKey !== event.altKey) return; // both together are AltGr
  const [columnCount, rowCount = 1] = shape.toReversed();
  const layerSize = columnCount * rowCount;
  // Moves along one axis, and stops at its ends.
  const move = (stride, side, step) => {
    const index = (Math.floor(selected / stride) % side) + step;
    selectNeuron(index >= 0 && index < side ? selected + step * stride : selected);
  };
  const switchColouring = (step) => {
    colouring.selectedIndex = (colouring.selectedIndex + step + layers.length) % layers.length;
    drawMap();
  };
  const action = {
    ArrowLeft: () => move(1, columnCount, -1),
    ArrowRight: () => move(1, columnCount, 1),
    ArrowUp: () => move(columnCount, rowCount, -1),
    ArrowDown: () => move(columnCount, rowCount, 1),
    ...(shape.length > 2 && {
      PageUp: () => move(layerSize, positions.length / layerSize, -1),
      PageDown: () => move(layerSize, positions.length / layerSize, 1),
    }),
    Home: () => selectNeuron(0),
    End: () => selectNeuron(positions.length - 1),
    "[": () => switchColouring(-1),
    "]": () => switchColouring(1),
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

for (const [label, group] of Object.entries({ Map: data.views, Columns: data.elements })) {
  const options = group.map((layer) => new Option(layer.name));
  colouring.append(Object.assign(createElement("optgroup", options), { label }));
}
colouring.selectedIndex = 0;
colouring.addEventListener("change", drawMap);
map.style.width = `${mapWidth}px`;
map.addEventListener("pointermove", (event) => showNeuron(findNeuron(event)));
map.addEventListener("pointerleave", () => showNeuron(selected));
map.addEventListener("click", (event) => selectNeuron(findNeuron(event)));
map.addEventListener("keydown", handleKey);
for (const cell of document.querySelectorAll("#outliers tbody td:last-child")) {
  const button = createElement("button", [cell.textContent]);
  button.ariaLabel = `Select neuron ${cell.textContent}`;
  button.addEventListener("click", () => {
    selectNeuron(Number(button.textContent));
    map.focus();
  });
  cell.replaceChildren(button);
}
getElement("row-pane").hidden = !data.rows;
drawMap();
showNeuron(selected);
