// The same points after each layer, one small picture each.

class FoldingView {
  constructor(figure, drawing) {
    Object.assign(this, { figure, drawing });
    const { names, colours, groups } = drawing;
    // The rows of a rare group go on top, or they would be buried.
    const counts = names.map(() => 0);
    for (const group of groups) counts[group]++;
    const most = Math.max(...counts);
    const isRare = (row) => counts[groups[row]] < most / 4;
    this.order = [...groups.keys()].sort((a, b) => isRare(a) - isRare(b));
    const entry = (group) => dotEntry(names[group], group, [colours[group]]);
    figure.querySelector(".key").append(...keyEntries(distinct(groups), entry));
  }

  resize() {
    const { places, colours, groups } = this.drawing;
    this.figure.querySelectorAll(".panels canvas").forEach((canvas, stop) => {
      const side = canvas.clientWidth;
      const context = freshContext(canvas, side, side);
      const radius = dotRadius(groups.length, side);
      for (const row of this.order) {
        const at = 2 * (stop * groups.length + row);
        const [x, y] = [places[at], 1 - places[at + 1]].map(
          (share) => side * (0.06 + 0.88 * share),
        );
        drawDot(context, x, y, radius, groups[row], colours[groups[row]], "#ffffff66");
      }
    });
    this.figure.ariaBusy = "false";
  }
}
