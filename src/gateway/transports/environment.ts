// What a server's program inherits of our environment. The rest, such as DATABASE_URL, is withheld.
import { resolve } from "node:path";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import type { Program } from "../file/reach.js";
import { PROXY_VARIABLE } from "../proxy.js";

const NO_PROXY = /^(no_proxy|npm_config_noproxy)$/i;
const CERTIFICATES =
  /^(NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|AWS)_CA_BUNDLE|GIT_SSL_CAINFO|(PIP|DENO)_CERT|npm_config_cafile)$/i;
const SWITCHES = /^(NODE_USE_(ENV_PROXY|SYSTEM_CA)|UV_NATIVE_TLS|TZ)$/;
const LOCALE = /^(LANG|LANGUAGE|LC_[A-Z]+)$/;

export function environmentOf({ env, unset }: Program): Record<string, string> {
  const inherited = getDefaultEnvironment();
  for (const [name, value] of Object.entries(process.env)) {
    if (!value) continue;
    // The program has another working folder.
    if (CERTIFICATES.test(name)) inherited[name] = resolve(value);
    else if ([PROXY_VARIABLE, NO_PROXY, SWITCHES].some((each) => each.test(name)))
      inherited[name] = value;
    // An inherited LC_ALL would overrule the entry's LANG.
    else if (LOCALE.test(name) && !("LANG" in env)) inherited[name] = value;
  }
  // Proxy names ignore case here, or an inherited https_proxy would overrule the entry's
  // HTTPS_PROXY.
  const key = (name: string): string => (/proxy$/i.test(name) ? name.toLowerCase() : name);
  const replaced = [...Object.keys(env), ...unset].map(key);
  const kept = Object.entries(inherited).filter(([name]) => !replaced.includes(key(name)));
  return { ...Object.fromEntries(kept), ...env };
}
