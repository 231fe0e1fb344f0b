// Make a node look like another while keeping it, and with it focus, scroll position, selection and typed text.

export function morph(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return morphText(node, wanted.data);
  const follows = node.localName === "pre" && node.scrollTop > 0 && atEnd(node);
  morphAttributes(node, wanted);
  morphChildren(node, wanted);
  if (follows) node.scrollTop = node.scrollHeight;
}

const atEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 2;

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function morphText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else if (!isSelected(node)) node.data = text;
}

function morphAttributes(node, wanted) {
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name === "open") continue; // The reader decides what is unfolded.
    const value = wanted.getAttribute(name);
    if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
}

// Children pair up by id, or else in order among those of their kind. A form's `id` property can be one of its fields.
const kind = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;

function morphChildren(parent, wanted) {
  const spare = new Map();
  for (const child of parent.childNodes) {
    if (!spare.has(kind(child))) spare.set(kind(child), []);
    spare.get(kind(child)).push(child);
  }
  const children = [...wanted.childNodes].map((child) => {
    const kept = spare.get(kind(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const left of [...spare.values()].flat()) left.remove();
  // Moving a node loses its focus and selection, so elements stay put wherever moving text is enough.
  let next = parent.firstChild;
  for (const child of children) {
    const stays = child.parentNode === parent && child.nodeType === Node.ELEMENT_NODE;
    while (stays && next !== child && !next.contains(document.activeElement)) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}
