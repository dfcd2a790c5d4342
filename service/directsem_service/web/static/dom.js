// Building and wiring elements. Whatever a user wrote enters the page as a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function fillList(id, texts) {
  byId(id).replaceChildren(...texts.map((text) => element("li", {}, text)));
}

export const button = (words, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, words);

export const hint = (words) => element("span", { className: "hint" }, words);

/** Leaves the caret alone if the field holds this already. */
export function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

/** Gives a function whose every call aborts the signal of the call before. */
export function superseding() {
  let last = new AbortController();
  return () => {
    last.abort();
    last = new AbortController();
    return last.signal;
  };
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** The clipboard API is absent from pages served over plain HTTP, as a lab's server often is. */
export function copy(contents) {
  const put = (event) => {
    for (const [type, text] of Object.entries(contents)) event.clipboardData.setData(type, text);
    event.preventDefault();
  };
  document.addEventListener("copy", put);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", put);
  return isCopied;
}

function settleOnFocus({ target, currentTarget }) {
  for (const own of currentTarget.querySelectorAll('[tabindex="0"]')) own.tabIndex = -1;
  target.tabIndex = 0;
}

/** Makes a long run of buttons one stop for Tab, with the arrow keys moving among them. */
export function rove(container) {
  const buttons = [...container.querySelectorAll("button, input")].filter(
    (own) => !own.closest("tr[hidden]"),
  );
  const width = buttons[0]?.closest("tr")?.querySelectorAll("button, input").length ?? 1;
  for (const own of buttons) own.tabIndex = own === buttons[width - 1] ? 0 : -1;
  container.addEventListener("focusin", settleOnFocus);
  container.onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const moves = {
      ArrowRight: at + 1,
      ArrowDown: at + width,
      ArrowLeft: at - 1,
      ArrowUp: at - width,
      Home: 0,
      End: buttons.length - 1,
    };
    const next = buttons[moves[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus();
  };
}

export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
