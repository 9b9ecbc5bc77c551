import { once } from "node:events";
import { connect, createServer } from "node:net";

/** Stands between a process and Postgres, on loopback, and can slow each connection or break it. */
export async function startProxy(databaseUrl, { bytesPerSecond = Infinity } = {}) {
  const target = new URL(databaseUrl);
  const sockets = new Set();
  let silent = false;
  let doomedBy: string | undefined;
  let detainedBy: string | undefined;
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: target.hostname, port: target.port || 5432, noDelay: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from.on("data", (chunk) => {
        from.listens ||= chunk.includes('listen "');
        if (from.deaf) return;
        if (from.doomed) return void to.destroy();
        if (from === client && doomedBy && chunk.includes(doomedBy)) {
          [to.doomed, doomedBy] = [true, undefined];
          proxy.lostReplies++;
        }
        if (from === client && detainedBy && chunk.includes(detainedBy)) {
          [from.detained, detainedBy] = [true, undefined];
          proxy.deliver = () => to.write(chunk);
          return void from.destroy();
        }
        to.write(chunk);
        const ms = (chunk.length / bytesPerSecond) * 1000;
        if (ms < 1) return;
        from.pause();
        setTimeout(() => silent || from.resume(), ms);
      });
      from.on("error", () => {});
      from.on("close", () => {
        sockets.delete(from);
        if (!from.detained) to.end();
      });
      from.peer = to;
      if (silent) from.pause();
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");

  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  const proxy = {
    url: Object.assign(new URL(target), { host: `127.0.0.1:${server.address().port}` }).href,
    cut,
    lostReplies: 0,
    /** The next statement with this text is carried out, and its connection breaks at the reply. */
    loseReplyTo(text) {
      doomedBy = text;
    },
    /** The next statement with this text loses its connection, and arrives at `deliver()`. */
    detain(text) {
      detainedBy = text;
    },
    deliver: undefined,
    /** Nothing passes and nothing is closed. What was sent arrives late, after `restore`. */
    blackHole() {
      silent = true;
      for (const socket of sockets) socket.pause();
    },
    restore() {
      silent = false;
      for (const socket of sockets) socket.resume();
    },
    /** Leaves the connections that listen half open, and returns how many there were. */
    deafenListeners() {
      const listeners = [...sockets].filter((socket) => socket.listens);
      for (const socket of listeners) socket.peer.deaf = true;
      return listeners.length;
    },
    close() {
      server.close();
      cut();
    },
  };
  return proxy;
}
