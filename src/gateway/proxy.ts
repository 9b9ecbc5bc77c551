// Which proxy a server's URL is reached through, going by the usual variables.
import { BlockList, isIP } from "node:net";
import { unescape as percentDecoded } from "node:querystring";

export const PROXY_VARIABLE = /^(npm_config_)?((https?|all)_)?proxy$/i;

export function proxyFor(target: URL): URL | undefined {
  const name = [`${target.protocol.slice(0, -1)}_proxy`, "http_proxy"]
    .flatMap((each) => [each, each.toUpperCase()])
    .find((each) => process.env[each]?.trim());
  if (!name || isExempt(target)) return;
  const written = String(process.env[name]).trim();
  const proxy = URL.parse(written.includes("://") ? written : `http://${written}`);
  const usable = proxy !== null && /^https?:$/.test(proxy.protocol);
  // To a proxy on another machine, localhost would be that machine.
  if (isOnThisMachine(target) && !(usable && isOnThisMachine(proxy))) return;
  if (usable) return proxy;
  throw new Error(
    `${name} is not the URL of an HTTP proxy. Write it as http://host:port, or add this server's host to NO_PROXY.`,
  );
}

/** Programs inherit these variables, and print them when a proxy fails. */
export function proxyPasswords(): string[] {
  return Object.entries(process.env).flatMap(([name, value = ""]) => {
    const [, user, password] = /^(?:\w+:\/\/)?([^:/]*):(.+)@/.exec(value) ?? [];
    if (!PROXY_VARIABLE.test(name) || !password) return [];
    const basic = Buffer.from(percentDecoded(`${user}:${password}`)).toString("base64");
    // A short password is masked only in its place in the URL.
    return [password, percentDecoded(password), basic, `//${user}:${password}@`];
  });
}

/** undici's own reading of NO_PROXY knows no address ranges, which clusters list there. */
function isExempt(target: URL): boolean {
  const host = hostOf(target);
  const port = target.port || (target.protocol === "https:" ? "443" : "80");
  const listed = process.env.no_proxy || process.env.NO_PROXY || "";
  return listed
    .toLowerCase()
    .split(/[,\s]+/)
    .some((item) => {
      const [address = "", bits] = item.split("/");
      if (isIP(address)) return isInRange(host, address, bits);
      const [, name, only = port] = /^(?:\*?\.)?\[?(.*?)\]?(?::(\d+))?$/.exec(item) ?? [];
      return !!name && only === port && (name === "*" || `.${host}`.endsWith(`.${name}`));
    });
}

function isOnThisMachine(url: URL): boolean {
  const host = hostOf(url);
  return /(^|\.)localhost$|^(::1|0\.0\.0\.0)$/.test(host) || isInRange(host, "127.0.0.0", "8");
}

function isInRange(host: string, address: string, bits?: string): boolean {
  const [family, most] = isIP(address) === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const);
  if (isIP(host) !== isIP(address) || !/^\d+$/.test(bits ?? "0")) return false;
  const range = new BlockList();
  range.addSubnet(address, Math.min(Number(bits ?? most), most), family);
  return range.check(host, family);
}

function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, "");
}
