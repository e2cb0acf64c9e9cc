// The same points after each layer, one small picture each.

class FoldingView {
  constructor(figure, drawing) {
    Object.assign(this, { figure, drawing });
    const { names, colours, groups } = drawing;
    const entry = (group) => dotEntry(names[group], group, [colours[group]]);
    figure.querySelector(".key").append(...keyEntries(distinct(groups), entry));
  }

  resize() {
    const { places, colours, groups } = this.drawing;
    this.figure.querySelectorAll(".panels canvas").forEach((canvas, stop) => {
      const side = canvas.clientWidth;
      const context = freshContext(canvas, side, side);
      const radius = dotRadius(groups.length, side);
      groups.forEach((group, row) => {
        const at = 2 * (stop * groups.length + row);
        const [x, y] = [places[at], 1 - places[at + 1]].map((share) => side * (0.06 + 0.88 * share));
        drawDot(context, x, y, radius, group, colours[group], "#ffffff88");
      });
    });
    this.figure.ariaBusy = "false";
  }
}
