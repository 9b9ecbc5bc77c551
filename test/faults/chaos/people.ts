// Owners at the page Connections, where they give one bank a secret and sign in to another.
import { browser } from "../../gateway/identity/people.js";
import { credentialOf } from "./tools/_sizes.js";

const ASKS = /The server "(\w+)" .* Connect to it first/;

/** Gives a function that connects an owner if a task's status message asks for it. */
export function openPeople(fleet) {
  const busy = new Set();

  function connect(owner, server) {
    const person = browser(fleet.keys[owner]);
    person.jar.set("account", owner);
    const link = `${fleet.urls[0]}/tasks/connections?server=${server}`;
    return server === "stdio" ? person.give(link, credentialOf(owner)) : person.signIn(link);
  }

  return async (owner, statusMessage) => {
    const [, server] = ASKS.exec(statusMessage) ?? [];
    const key = `${owner} ${server}`;
    // A second sign-in would replace the first one's handshake.
    if (!server || busy.has(key)) return;
    busy.add(key);
    // If a fault spoils it, the task still asks at the next poll.
    await connect(owner, server).catch(() => {});
    busy.delete(key);
  };
}
