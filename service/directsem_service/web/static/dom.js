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

/** Wraps an action so that its failure is told in the element with this id. */
export function reporting(id, action) {
  return async (...values) => {
    byId(id).textContent = "";
    try {
      await action(...values);
    } catch (error) {
      if (error.name === "AbortError") return;
      byId(id).textContent = error.message;
      byId(id).scrollIntoView({ block: "nearest" });
    }
  };
}

/** Runs one submission at a time, so that a second press starts no second job. */
export function onSubmit(form, problemId, action) {
  let busy = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    await reporting(problemId, action)();
    busy = false;
  });
}

/** Makes a long run of buttons one stop for Tab, with the arrow keys moving among them. */
export function rove(container) {
  const buttons = [...container.querySelectorAll("button")];
  const settle = (current) => buttons.forEach((button) => (button.tabIndex = button === current ? 0 : -1));
  settle(buttons[0]);
  container.onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const moves = {
      ArrowRight: at + 1,
      ArrowDown: at + 1,
      ArrowLeft: at - 1,
      ArrowUp: at - 1,
      Home: 0,
      End: buttons.length - 1,
    };
    const next = buttons[moves[event.key]];
    if (!next) return;
    event.preventDefault();
    settle(next);
    next.focus();
  };
}

export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
