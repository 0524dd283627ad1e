// Buttons and forms that send commands. A press that is repeated after a lost reply acts only once.
//
// Their `work` is given `send`, which sends a command. It returns the text that says what the reply said.

import { command, token } from "../api.js";
import { h, placeOf, submitting } from "../dom.js";
import { refresh } from "../place.js";
import { dialog, toast } from "./overlays.js";

const UNSURE = "It may have happened all the same.";

/** By the place of each control whose last press has failed: the ids of the commands that it has sent. */
const unsettled = new Map();

export function forgetCommands() {
  unsettled.clear();
}

const newId = () => [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("-");

const sentence = (error) => error.message.replace(/\.?$/, ".");

/** For a dialog, `place` is that of the button that has opened it. */
async function perform(control, place, work, report) {
  const [earlier, ids] = [unsettled.get(place), new Map()];
  // A repeat is how someone learns what came of the first try, even if its row has gone since.
  if (control.ariaBusy === "true" || (control.closest(".gone") && !earlier)) return;
  const send = (name, fields) => {
    const key = JSON.stringify([name, fields]);
    ids.set(key, earlier?.get(key) ?? newId());
    unsettled.set(place, ids);
    return command(name, { ...fields, command_id: ids.get(key) });
  };
  control.ariaBusy = "true";
  try {
    const done = await work(send);
    if (ids.size) unsettled.delete(place);
    if (done && token.get()) toast(done, "good");
  } catch (error) {
    const isUnsure = error.code === "unavailable" && ids.size;
    const message = isUnsure ? `${sentence(error)} ${UNSURE} Try again: it will not happen twice.` : error.message;
    if (token.get()) report(message, error.field);
  }
  control.ariaBusy = null;
  refresh();
}

/** Shows a line at the end of a form. It stays through redraws. */
export function tell(element, text, tone = "") {
  const role = tone === "bad" ? "alert" : "status";
  element.querySelector(".outcome").replaceChildren(text ? h("p.notice", { class: tone, role }, text) : "");
}

function markRefused(element, field) {
  const name = field?.split(/[.[]/)[0];
  for (const input of element.querySelectorAll("[name]")) {
    input.ariaInvalid = input.name === name ? "true" : null;
    input.toggleAttribute("data-own", input.name === name);
  }
}

/**
 * A refusal is shown in the form, which keeps what was typed. An input is marked if it has the name of
 * the refused field. `work` is given the values, `send` and the form. A single line is trimmed, and is
 * undefined if it is empty.
 */
export function form({ place = null, ...props }, work, ...children) {
  const submit = (values, element) => {
    for (const input of element.querySelectorAll("input[name], select")) values[input.name] = input.value.trim() || undefined;
    const run = (send) => {
      tell(element, "");
      markRefused(element, null);
      return work(values, send, element);
    };
    return perform(element, place ?? placeOf(element), run, (message, field) => {
      if (!element.isConnected || element.closest(".gone")) return toast(message, "bad");
      tell(element, message, "bad");
      markRefused(element, field);
    });
  };
  // Whoever empties a box and types the same again means a new command.
  const oninput = ({ target }) => {
    if (!target.value) unsettled.delete(placeOf(target.form));
  };
  const onclick = (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  };
  return h("form", { ...props, onsubmit: submitting(submit), oninput, onclick }, children, h("div.outcome", { "data-own": true }));
}

/** A dialog with a form, which closes once `work` has succeeded. `buttons` submit it. */
export function ask(source, title, content, buttons, work) {
  if (!source.isConnected) return; // Its page was left while the dialog's content was being read.
  dialog(title, (close) => {
    const thenClose = async (values, send, element) => {
      const done = await work(values, send, element);
      close();
      return done;
    };
    const back = h("button", { type: "button", onclick: close }, "Go back");
    return form({ class: "stack", place: placeOf(source) }, thenClose, content, h("div.actions", back, buttons));
  });
}

function button(label, { primary = false, key = label }, press) {
  const onclick = ({ detail, currentTarget }) => {
    if (detail < 2 && !currentTarget.closest(".gone")) press(currentTarget);
  };
  return h("button", { type: "button", class: primary && "primary", "data-key": key, onclick }, label);
}

/** A button that acts at once. `work` is given `send` and the button. */
export function action(label, work, options = {}) {
  return button(label, options, (self) => perform(self, placeOf(self), (send) => work(send, self), (message) => toast(message, "bad")));
}

/** A button that asks first. `title` names the object, and `content` makes the dialog's text or inputs. */
export function asking(label, title, content, work, { isDanger = true, primary = false } = {}) {
  const confirm = () => h("button", { class: isDanger ? "danger" : "primary" }, label);
  return button(label, { primary }, (self) => ask(self, title, content(), confirm(), work));
}

/** These set a state, so a repeat is harmless. With an old id it would do nothing, even if it had to. */
export function pauseOrResume(kind, isPaused, fields) {
  const [label, name, state] = isPaused ? ["Resume", "resume", "no longer paused"] : ["Pause", "pause", "paused"];
  const unsure = (error) => {
    throw error.code === "unavailable" ? new Error(`${sentence(error)} ${UNSURE} Look at its state before you press again.`) : error;
  };
  const work = () => command(`${kind}.${name}`, fields).then(() => `The ${kind} is ${state}.`, unsure);
  return action(label, work, { key: "pause" });
}
