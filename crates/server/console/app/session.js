// Signing in and out.

import { json, login } from "./api.js";
import { alert, button, field, html, redraw } from "./dom.js";
import { forgetQueries } from "./sql/past.js";
import { messageOf } from "./words.js";

/** @import {Session} from "./database.js" */

/** @param {string} user @param {string} password */
function signIn(user, password) {
  const credentials = btoa(String.fromCodePoint(...new TextEncoder().encode(`${user}:${password}`)));
  return json("/v1/session", { method: "POST", headers: { Authorization: `Basic ${credentials}` } });
}

/** @param {() => void} onSignedIn */
export function signInForm(onSignedIn) {
  const user = html("input", { autocomplete: "username", autocapitalize: "none", required: true });
  const password = html("input", { type: "password", autocomplete: "current-password", required: true });
  const failure = html("div");
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    try {
      await signIn(user.value, password.value);
      redraw(failure);
      onSignedIn();
    } catch (error) {
      redraw(failure, alert(messageOf(error)));
    }
    password.value = "";
  };
  return html(
    "form",
    { class: "panel sign-in", submit },
    html("h1", {}, "Sign in"),
    field("User", user),
    field("Password", password),
    failure,
    html("button", { class: "primary" }, "Sign in"),
  );
}

/**
 * Who is signed in.
 * @param {Session} session
 * @param {(message: string) => void} onFailure
 */
export function account({ user, role, can_sign_out: canSignOut }, onFailure) {
  if (user === null)
    return html("span", { title: "The database has no users, so anyone here is an admin" }, "no users");
  const signOut = async () => {
    try {
      await json("/v1/session", { method: "DELETE" });
    } catch (error) {
      return onFailure(`You are still signed in. ${messageOf(error)}`);
    }
    forgetQueries(user);
    login.dispatchEvent(new Event("left"));
  };
  const name = html("span", { class: "user" }, html("strong", {}, user), ` ${role}`);
  return [name, canSignOut && button("Sign out", signOut, { class: "plain" })];
}
