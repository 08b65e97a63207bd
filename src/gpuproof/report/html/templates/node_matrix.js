// The matrix of nodes. Where nodes outnumber the cells that fit, a cell shows the worst of a block, and a click opens it.
(() => {
  const data = JSON.parse(document.getElementById("node-matrix").textContent);
  const frame = document.getElementById("frame-network");
  const [canvas, choice, backButton, caption] = ["canvas", "select", "button", "figcaption"].map((tag) => frame.querySelector(tag));
  const nodeCount = data.nodes.length;
  const blamed = new Set(data.blamed);
  const LEAST_CELL_PX = 3, NAMED_CELL_PX = 12, FIGURE_CELL_PX = 24, MOST_CELL_PX = 44, MOST_SIDE_PX = 880, TICK_PX = 6;
  const FONT = "11px system-ui, sans-serif";
  const wholeCluster = { top: 0, left: 0, nodes: nodeCount };
  let view = wholeCluster;
  let grid;

  function layOut(context) {
    context.font = FONT;
    const room = Math.min(frame.clientWidth, MOST_SIDE_PX);
    const longest = data.nodes.reduce((a, b) => (b.length > a.length ? b : a));
    const namesPx = Math.min(Math.ceil(context.measureText(longest).width) + 2 * TICK_PX, Math.floor(room / 3));
    const hasNames = room - namesPx >= view.nodes * NAMED_CELL_PX;
    const margin = hasNames ? namesPx : TICK_PX;
    const nodesPerCell = Math.ceil((view.nodes * LEAST_CELL_PX) / (room - margin));
    const across = Math.ceil(view.nodes / nodesPerCell);
    const cellPx = Math.min(Math.floor((room - margin) / across), MOST_CELL_PX);
    // A zoom ends at as many nodes as have room for their figures.
    const fewestNodes = Math.floor((room - namesPx) / FIGURE_CELL_PX);
    return { hasNames, margin, nodesPerCell, across, cellPx, fewestNodes };
  }

  function worstOfEachCell() {
    const cells = new Array(grid.across ** 2);
    const enter = (first, second, layer, value, share) => {
      const row = first - view.top, column = second - view.left;
      if (row < 0 || column < 0 || row >= view.nodes || column >= view.nodes) return;
      const place = Math.floor(row / grid.nodesPerCell) * grid.across + Math.floor(column / grid.nodesPerCell);
      if (!cells[place] || share < cells[place].share) cells[place] = { first, second, layer, value, share };
    };
    for (const layer of choice.value ? [data.layers[choice.value]] : data.layers) {
      let number = 0;
      layer.steps.forEach((step, place) => {
        number += step;
        const value = layer.values[place];
        const share = typeof value === "string" ? -1 : layer.sound ? value / layer.sound : 0;
        const first = Math.floor(number / nodeCount), second = number % nodeCount;
        enter(first, second, layer, value, share);
        enter(second, first, layer, value, share);
      });
    }
    return cells;
  }

  const figureOf = (value) => value.toFixed(value >= 999.5 ? 0 : value >= 9.995 ? 1 : 2);

  function drawCell(context, colours, cell, x, y) {
    const size = grid.cellPx - (grid.cellPx > 5 ? 1 : 0);
    const hasFailed = cell.share < 0, isSound = cell.share >= data.sound_share;
    const slowness = 1 - cell.share / data.sound_share;
    context.globalAlpha = isSound ? 0.45 : 1;
    context.fillStyle = hasFailed ? colours.fail : isSound ? colours.bar : `hsl(${44 - 11 * slowness} 92% ${69 - 25 * slowness}%)`;
    context.fillRect(x, y, size, size);
    context.globalAlpha = 1;
    if (grid.cellPx < (hasFailed ? NAMED_CELL_PX : FIGURE_CELL_PX)) return;
    context.fillStyle = hasFailed ? colours.paper : isSound ? colours.ink : "#000";
    context.fillText(hasFailed ? "✕" : figureOf(cell.value), x + size / 2, y + size / 2, size - 2);
  }

  // The left edge. Turned by a quarter, it is the top one.
  function drawEdge(context, colours, firstNode, isTop) {
    const { margin, cellPx, nodesPerCell, across } = grid;
    const offsetOf = (node) => margin + Math.floor((node - firstNode) / nodesPerCell) * cellPx;
    const fill = (depth, offset, long, wide) =>
      isTop ? context.fillRect(offset, depth, wide, long) : context.fillRect(depth, offset, long, wide);
    for (let node = firstNode; node < firstNode + view.nodes; node++) {
      context.fillStyle = blamed.has(node) ? colours.fail : colours.muted;
      if (blamed.has(node)) fill(margin - TICK_PX, offsetOf(node), TICK_PX - 2, cellPx);
      if (!grid.hasNames) continue;
      context.save();
      context.textAlign = isTop ? "left" : "right";
      const [depth, middle] = [margin - TICK_PX - 3, offsetOf(node) + cellPx / 2];
      context.translate(...(isTop ? [middle, depth] : [depth, middle]));
      context.rotate(isTop ? -Math.PI / 2 : 0);
      context.fillText(data.nodes[node], 0, 0, depth);
      context.restore();
    }
    context.fillStyle = colours.ink;
    const ends = data.group_ends.filter((end) => end > firstNode && end < firstNode + view.nodes);
    // Lines that lie close together would hide the cells.
    if (ends.length * 4 > across && !grid.hasNames) return;
    for (const end of ends) fill(margin, offsetOf(end) - 1, across * cellPx, 1);
  }

  function draw() {
    const context = canvas.getContext("2d"), style = getComputedStyle(frame);
    const names = ["paper", "ink", "muted", "rule", "bar", "fail"];
    const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    grid = layOut(context);
    grid.cells = worstOfEachCell();
    const { margin, across, cellPx } = grid;
    grid.sidePx = margin + across * cellPx;
    canvas.width = canvas.height = Math.round(grid.sidePx * devicePixelRatio);
    canvas.style.width = `${grid.sidePx}px`;
    canvas.style.cursor = canZoom() ? "zoom-in" : "";
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: FONT, textAlign: "center", textBaseline: "middle", strokeStyle: colours.rule });
    context.strokeRect(margin - 0.5, margin - 0.5, across * cellPx, across * cellPx);
    grid.cells.forEach((cell, place) =>
      drawCell(context, colours, cell, margin + (place % across) * cellPx, margin + Math.floor(place / across) * cellPx),
    );
    drawEdge(context, colours, view.top, false);
    drawEdge(context, colours, view.left, true);
    backButton.hidden = view === wholeCluster;
    const blocks = grid.nodesPerCell > 1 ? `Each cell spans ${grid.nodesPerCell} nodes each way, and shows the worst pair that was tested. ` : "";
    caption.textContent = `${blocks}${canZoom() ? "Click or tap to zoom in." : "Point at a cell for its details."}`;
  }

  const canZoom = () => view.nodes > Math.max(grid.fewestNodes, 4);

  function cellAt(event) {
    const box = canvas.getBoundingClientRect();
    const count = (px) => Math.floor(((px * grid.sidePx) / box.width - grid.margin) / grid.cellPx);
    const row = count(event.clientY - box.top), column = count(event.clientX - box.left);
    if (Math.min(row, column) < 0 || Math.max(row, column) >= grid.across) return null;
    const untested = { first: view.top + row * grid.nodesPerCell, second: view.left + column * grid.nodesPerCell };
    return grid.cells[row * grid.across + column] ?? untested;
  }

  function describe(cell) {
    const pair = `${data.nodes[cell.first]} and ${data.nodes[cell.second]}`;
    if (!cell.layer && grid.nodesPerCell > 1) return "No pair of these nodes was tested.";
    if (!cell.layer) return cell.first === cell.second ? data.nodes[cell.first] : `${pair}: not tested.`;
    if (cell.share < 0) return `${pair}, ${cell.layer.name}: ${cell.value}.`;
    const share = `${Math.round(100 * cell.share)}% of a sound pair's`;
    return `${pair}, ${cell.layer.name}: ${figureOf(cell.value)} ${data.unit}, ${share}.`;
  }

  function zoomTo(cell) {
    const nodes = Math.max(Math.ceil(view.nodes / 8), grid.fewestNodes, 4);
    const startNear = (node) => Math.min(Math.max(node - Math.floor(nodes / 2), 0), nodeCount - nodes);
    view = { top: startNear(cell.first), left: startNear(cell.second), nodes };
    draw();
  }

  canvas.addEventListener("mousemove", (event) => {
    const cell = cellAt(event);
    if (cell) caption.textContent = describe(cell);
  });
  canvas.addEventListener("click", (event) => {
    const cell = cellAt(event);
    if (cell && canZoom()) zoomTo(cell);
    else if (cell) caption.textContent = describe(cell);
  });
  backButton.addEventListener("click", () => {
    view = wholeCluster;
    draw();
  });
  choice.addEventListener("change", draw);
  addEventListener("resize", draw);
  for (const query of ["screen and (prefers-color-scheme: dark)", "print"]) matchMedia(query).addEventListener("change", draw);
  frame.querySelector(".zooms").hidden = false;
  draw();
})();
