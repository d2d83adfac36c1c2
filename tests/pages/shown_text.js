// Each line of text that is shown: its words, its box, its size in px, and whether any of it is cut off.
() => {
  const windows = new Map([[null, [0, 0, document.documentElement.clientWidth, Infinity]]]);
  const windowOf = (element) => {
    if (!windows.has(element)) {
      let [left, top, right, bottom] = windowOf(element.parentElement);
      if (element.matches("section") || getComputedStyle(element).overflow !== "visible") {
        const box = element.getBoundingClientRect();
        [left, top] = [Math.max(left, box.left), Math.max(top, box.top)];
        [right, bottom] = [Math.min(right, box.right), Math.min(bottom, box.bottom)];
      }
      windows.set(element, [left, top, right, bottom]);
    }
    return windows.get(element);
  };
  const scaleOf = (element) => {
    if (element.getScreenCTM) return Math.hypot(element.getScreenCTM().c, element.getScreenCTM().d);
    const box = element.getBoundingClientRect();
    return element.offsetHeight > box.height + 1 && element.offsetWidth > box.width + 1 ? box.height / element.offsetHeight : 1;
  };
  const lines = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  for (let node; (node = walker.nextNode()); ) {
    const element = node.parentElement;
    if (!node.data.trim() || !element.checkVisibility({ visibilityProperty: true })) continue;
    const size = parseFloat(getComputedStyle(element).fontSize) * scaleOf(element);
    const [left, top, right, bottom] = windowOf(element);
    range.selectNodeContents(node);
    for (const box of range.getClientRects()) {
      const slack = box.height / 5;
      const isCut = box.left < left - 1 || box.right > right + 1 || box.top + slack < top || box.bottom - slack > bottom;
      if (box.width) lines.push([node.data.trim(), box.left, box.top, box.right, box.bottom, size, isCut]);
    }
  }
  return lines;
}
