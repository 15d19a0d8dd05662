// Shows the values under the pointer, a finger or the arrow keys. The page is whole without it.
"use strict";

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function clear() {
  document.querySelectorAll(".cursor, .tip").forEach((shown) => shown.remove());
}

function places(figure) {
  return figure.dataset.places.split("|").map(Number);
}

// Where points are marked they may lie above each other, so height counts too.
function nearestStop(plot, event) {
  const box = plot.getBoundingClientRect();
  const dots = [...plot.querySelectorAll(".dot")].map((dot) => {
    const { x, y, width } = dot.getBoundingClientRect();
    return [Math.hypot(x + width / 2 - event.clientX, y + width / 2 - event.clientY), Number(dot.dataset.stop)];
  });
  const across = (100 * (event.clientX - box.left)) / box.width;
  const stops = dots.length ? dots : places(plot.closest(".figure")).map((at, stop) => [Math.abs(at - across), stop]);
  return stops.reduce((best, next) => (next[0] < best[0] ? next : best))[1];
}

function show(figure, stop) {
  clear();
  figure.dataset.stop = stop;
  const at = places(figure)[stop];
  for (const chart of figure.querySelectorAll(".chart")) {
    const [plot, cursor, tip] = [chart.querySelector(".plot"), element("div", "cursor", ""), element("div", "tip", "")];
    tip.append(element("b", "", figure.dataset.headings.split("|")[stop]));
    for (const key of chart.querySelectorAll("[data-readings]")) {
      const reading = key.dataset.readings.split("|")[stop];
      if (reading) tip.append(element("span", key.className, `${key.textContent} ${reading}`));
    }
    plot.append(cursor, tip);
    const x = (plot.clientWidth * at) / 100;
    cursor.style.left = `${x}px`;
    tip.style.left = `${x + 10 + tip.offsetWidth <= plot.clientWidth ? x + 10 : Math.max(0, x - 10 - tip.offsetWidth)}px`;
  }
}

function point(event) {
  const plot = event.target.closest?.(".plot");
  if (plot) show(plot.closest(".figure"), nearestStop(plot, event));
  else clear();
}

function step(event) {
  const figure = event.target.closest?.(".figure");
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!figure || !by) return;
  event.preventDefault();
  show(figure, Math.min(Math.max(Number(figure.dataset.stop ?? -1) + by, 0), places(figure).length - 1));
}

function unfold(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

document.addEventListener("pointermove", point);
document.addEventListener("pointerdown", point);
document.addEventListener("keydown", step);
document.addEventListener("click", (event) => unfold(event.target.hash ?? ""));
unfold(location.hash);
