// The only code that makes nodes. A string always becomes text, so no name can become markup.

const SVG_TAGS = new Set(["svg", "g", "rect", "path", "text", "title"]);

// Attributes and children that are null, undefined or false are left out.
export function node(tag, attributes = {}, ...children) {
  const present = (value) => value != null && value !== false;
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) made.setAttribute(name, value);
  }
  made.append(...children.flat(Infinity).filter(present));
  return made;
}

// Changes only what differs, so that focus, selection and scrolling outlast a refresh.
export function show(parent, wanted) {
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) {
      parent.append(fresh);
    } else if (old.nodeName !== fresh.nodeName) {
      old.replaceWith(fresh);
    } else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else {
      for (const name of old.getAttributeNames()) {
        if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      show(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}
