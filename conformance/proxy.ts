import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";

/** Hands each request to the next replica in turn, with its headers as they came. */
export async function startProxy(replicas: string[]) {
  const served = replicas.map(() => 0);
  let turn = 0;
  const server = createServer((incoming, outgoing) => {
    const index = turn++ % replicas.length;
    served[index]++;
    const { method, url: path, rawHeaders: headers } = incoming;
    const forwarded = request(replicas[index], { method, path, headers }, (reply) => {
      outgoing.writeHead(reply.statusCode ?? 502, reply.rawHeaders).flushHeaders();
      pipeline(reply, outgoing, () => {});
    });
    forwarded.on("error", () => outgoing.destroy());
    outgoing.on("close", () => outgoing.writableFinished || forwarded.destroy());
    incoming.pipe(forwarded);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** How many requests each replica got. */
    served,
    close: () => server.close().closeAllConnections(),
  };
}
