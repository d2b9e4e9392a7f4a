// Building nodes, and bringing the page up to date with them.
// Names and reasons come from trainers, so they only ever become text nodes.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) setAttribute(node, name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

// The page's security policy lets only scripts set a style.
function setAttribute(node, name, value) {
  if (name === "style") node.style.cssText = value;
  else node.setAttribute(name, value);
}

export const element = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

const isInUse = (node) => isSelected(node) || node.contains(document.activeElement);

// By their `data-key`, or else by their place among those without one.
function byKey(nodes) {
  let place = 0;
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? `#${place++}`}`;
  return new Map([...nodes].map((node) => [keyOf(node), node]));
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data && !isSelected(node)) node.data = fresh.data;
    return node.data === fresh.data;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  return patch(node, fresh.childNodes);
}

// Makes the children of `parent` like `fresh`. It keeps the nodes that it can, and with them the
// selection, the focus and the scroll position. Selected text stays as it is, and then the result
// is false.
export function patch(parent, fresh) {
  const old = byKey(parent.childNodes);
  let current = true;
  const wanted = [...byKey(fresh)].map(([key, node]) => {
    const kept = old.get(key);
    old.delete(key);
    if (kept && !update(kept, node)) current = false;
    return kept ?? node;
  });
  for (const node of old.values()) {
    if (isSelected(node)) current = false;
    else node.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || (node.parentNode === parent && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  return current;
}
