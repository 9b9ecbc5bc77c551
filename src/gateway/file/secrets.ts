// Tells the secrets in a server's entry from its ordinary values, by their names and their shapes.
import { unescape as unescapeUrl } from "node:querystring";
import { masker } from "../mask.js";
import { proxyPasswords } from "../proxy.js";

export type Redact = (text: string) => string;

export interface Secrets {
  /** Masked in the output of every server. */
  secrets: string[];
  /** For a server's output in the log. It also hides values that only might be secret. */
  redact: Redact;
}

type Reach =
  { args: string[]; env: Record<string, string> } | { url: URL; headers: Record<string, string> };
type Named = [name: string, value: string];

// Hiding "1" or "postgres" would garble every result, so such a password is hidden only in its URL.
const MIN_LENGTH = 6;
const STOCK_WORD =
  /^(password|postgres(ql)?|mariadb|mongodb|secret|changeme|default|example|disabled|enabled|required|optional|bearer|oauth2?)$/i;

// These are matched against a name in the form `github_api_key`.
const SECRET_NAME =
  /token(?![si])|(api|access|auth|bearer)_tokens|secret|passw|passphrase|mnemonic|credential|cookie|authorization|session_?id|(api|app|access|private)key|(^|_)(keys?|(db|pg|ssh|smtp)?pass|psw|pwd?|pat|pin|jwt|bearer|salt|sid|creds?)(_|$)/;
// These names often hold an ordinary option, as in `--auth interactive`.
const MAYBE_SECRET_NAME = /(^|_)(auth|session|sig|signature)(_|$)/;
const ORDINARY_NAME =
  /(^|_)(file|path|dir|directory|folder|root|home|url|uri|endpoint|host|port|domain|id|name|user|username|login|email|account|region|zone|level|lang|locale|tz|env|type|mode|method|provider|scopes?|header|prefix|ttl|timeout|limit|version|commit|sha|model|bucket|ms|seconds|count|age|expiry|budget|size|length|strategy|auth_source|mechanism|storage|store|manager|vault|pattern|max_token|(public|project|space|org|sort|partition|primary)_keys?)$/;
// Ids may look random, but results are full of them, so they are not masked.
const ID_NAME = /(^|_)(ids|tenant|subscription|project|workspace|org|database|db|ref|address)$/;
const ACCOUNT_SID = /(^|_)(account|oracle|db)_sid$/;
// It holds the header's value, or else its name.
const AUTH_HEADER = /(^|_)auth(orization)?_header$/;

const TOKEN_PREFIX = /^(sk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|ntn|hf)[-_][\w-]{12,}$/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const URLS = /[a-z][\w+.-]*:\/\/[^\s"']+/gi;
const GO_DSN = /^[\w.-]+:[^/]+@(tcp|unix)\(/;
// As in `Password=x;`, `--token x` inside a shell's command, `X-Api-Key: x` and `"token": "x"`.
const PAIRS = /(?:([\w.-]+)(?:=|"?: *(?!\/\/))|--([\w-]+) +)(?=("[^"]*"|'[^']*'|[^\s;&"']+))/g;
// A password has any characters. These find it in the connection strings of ODBC, libpq and Oracle,
// and in a URL where it was not escaped.
const PASSWORDS = [
  /(?:^|;) *(?:password|pwd) *= *(?:\{(.*?)\}|([^;]+))/gi,
  /(?:^| )password *= *([^\s"']\S*)/g,
  /^(?:jdbc:oracle:\w+:\w+\/([^@]+)@|\w+\/([^@/]+)@\/*[\w.-]+:\d+[/:]\w)/g,
  /:\/\/[^\s/:@[]*:(?!\d+[/,;?])([^\s@]*['/][^\s@]*)@/g,
];
const KEY_FILE = /^[\w./-]+\.(json|pem|key|p8|p12|pfx|crt|txt|ya?ml|toml|ini|env)$/;
const VARIABLE = /^\$(\{\w+\}|[A-Z]+(_[A-Z]+)+)$/;

/** `taken` are the values that the entry's variables took from our environment. */
export function secretsOf(reach: Reach, taken: string[]): Secrets {
  const variables = Object.entries(process.env).filter((each): each is Named =>
    taken.includes(each[1] as string),
  );
  const values: Named[] =
    "url" in reach
      ? [...Object.entries(reach.headers), ...reach.url.searchParams, ...variables]
      : [...Object.entries(reach.env), ...variables];
  const others: Named[] = "url" in reach ? [["", reach.url.href]] : reach.args.map(withFlag);

  const secrets = [...[...values, ...others].flatMap(secretsIn), ...proxyPasswords()].filter(
    isDistinct,
  );
  const unsure = values.filter((each) => !isOrdinary(each)).flatMap(([, value]) => linesOf(value));
  return { secrets, redact: masker([...secrets, ...unsure.filter(isDistinct)]) };
}

function withFlag(arg: string, index: number, args: string[]): Named {
  const [, name, value] = /^-*([\w.-]+)=(.*)$/s.exec(arg) ?? [];
  if (name && value && !/^=*$/.test(value)) return [name, value];
  const flag = /^--?([\w-]+)$/.exec(args[index - 1] ?? "")?.[1];
  // `--no-auth` takes no value, so what follows it is not one.
  return [flag && !flag.startsWith("no-") && !arg.startsWith("-") ? flag : "", arg];
}

function secretsIn([name, given]: Named): string[] {
  const value = given.trim();
  const fields = fieldsOf(value);
  if (fields) return fields.flatMap(secretsIn);

  const pairs = [...value.replace(URLS, "").matchAll(PAIRS)].map(
    ([, key, flag, text = ""]): Named => [key ?? flag ?? "", text.replace(/^["']|["']$/g, "")],
  );
  return [
    ...[[name, value] as Named, ...pairs].filter(isSecret).flatMap(partsOf),
    ...PASSWORDS.flatMap((pattern) => [...value.matchAll(pattern)])
      .map(([, first, second = ""]) => (first ?? second).trim())
      .filter((password) => isSecret(["password", password])),
    ...(value.replace(GO_DSN, "go://$&").match(URLS) ?? []).flatMap((url) =>
      secretsInUrl(url, name),
    ),
    ...[...value.matchAll(/(?:^|[:=] *)(Bearer|Basic|Token|Api-?Key) +([^\s"']+)/gi)].flatMap(
      ([, scheme = "", token = ""]) => {
        if (!/basic/i.test(scheme)) return VARIABLE.test(token) ? [] : [token];
        // Base64 is never a plain word, as in "Basic information".
        return /^[A-Z]?[a-z]+$/.test(token) ? [] : [token, passwordIn(token)];
      },
    ),
  ];
}

/** A program may print one key of a list, or what follows a scheme or a user's name. */
function partsOf([name, value]: Named): string[] {
  const words = wordsOf(name);
  const isLogin = /(^|_)(auth|authorization|creds|credentials)(_|$)/.test(words);
  const proof = isLogin ? /^[\w.@-]+[ :/](\S+)$/.exec(value)?.[1] : undefined;
  const items = /(keys|tokens|secrets)$/.test(words) ? value.split(/ *, */) : [];
  return [...linesOf(value), ...(proof ? [proof] : []), ...items];
}

/** Some servers take their headers or their whole configuration as JSON in one value. */
function fieldsOf(value: string): Named[] | undefined {
  if (!/^(\{|\[\s*\{|"\{)/.test(value)) return undefined;
  const flattened = (name: string, field: unknown): Named[] => {
    if (Array.isArray(field)) return field.flatMap((item) => flattened(name, item));
    if (!(field instanceof Object)) return [[name, String(field)]];
    return Object.entries(field).flatMap(([key, inner]) => flattened(key, inner));
  };
  try {
    return flattened("", JSON.parse(value));
  } catch {
    return undefined;
  }
}

/** Some services take their key as the user's name, with no password. */
function passwordIn(basic: string): string {
  const [, user, password] = /^(.*?):(.*)/s.exec(Buffer.from(basic, "base64").toString()) ?? [];
  return password || user || "";
}

/** Avoids `URL`, which refuses a list of hosts and would re-encode the password. */
function secretsInUrl(url: string, name: string): string[] {
  const [, user = "", password = ""] = /:\/\/([^/:@]*)(?::([^/]*))?@/.exec(url) ?? [];
  const parameters = [...url.matchAll(/[?&;]([\w.-]+)=([^&;#]+)/g)]
    .map(([, key = "", value = ""]): Named => [key, value])
    .filter(isSecret);
  // Webhooks and hosted MCP servers have their token in the path. Elsewhere that is an id.
  const hasToken = /hook|\b(mcp|sse)\b/i.test(`${name} ${url}`) || SECRET_NAME.test(wordsOf(name));
  const segments = hasToken
    ? url
        .replace(/[?#].*/, "")
        .split("/")
        .slice(3)
    : [];
  const isOwn = password !== user && isDistinct(password);
  return [
    ...(password ? [isOwn ? password : `//${user}:${password}@`] : []),
    ...parameters.map(([, value]) => value),
    ...[user, ...segments].filter(looksRandom),
  ].flatMap((secret) => [secret, unescapeUrl(secret)]);
}

function isSecret([name, value]: Named): boolean {
  const words = wordsOf(name);
  if (/passw(or)?d$/.test(words) && /^\/[^/]+$/.test(value)) return true;
  if (isLocation(value) || VARIABLE.test(value) || ACCOUNT_SID.test(words)) return false;
  if (TOKEN_PREFIX.test(value)) return true;
  if (AUTH_HEADER.test(words)) return !/^(authorization|x(-[a-z]+)+|api-key)$/i.test(value);
  if (ORDINARY_NAME.test(words)) return SECRET_NAME.test(words) && looksRandom(value);
  if (MAYBE_SECRET_NAME.test(words) && /[^a-z]/.test(value)) return true;
  return SECRET_NAME.test(words) || (looksRandom(value) && !ID_NAME.test(words));
}

function isOrdinary([name, value]: Named): boolean {
  return isLocation(value) || ORDINARY_NAME.test(wordsOf(name));
}

/** A URL or a path. A key in Base64 can start with a slash too. */
function isLocation(value: string): boolean {
  if (KEY_FILE.test(value)) return true;
  if (/^([a-z][\w+.:-]*:\/\/\S*$|(~|\.\.?)(\/|$)|[a-z]:\\)/i.test(value)) return true;
  return value.startsWith("/") && !(/^[a-z\d+/]{16,}=*$/i.test(value) && hasMixedCase(value));
}

function hasMixedCase(value: string): boolean {
  return value.replace(/[^A-Z]/g, "").length > value.length / 5;
}

function looksRandom(value: string): boolean {
  if (UUID.test(value)) return true;
  if (!/^[\w+/=.~:-]+$/.test(value)) return false;
  // Words with a number at the end, such as `ProductionCluster2024`, are not.
  return (value.match(/[a-z\d]{16,}/gi) ?? []).some(
    (run) => (run.match(/\d[a-z]/gi) ?? []).length >= 2 || (run.length >= 24 && hasMixedCase(run)),
  );
}

function wordsOf(name: string): string {
  return name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/[\W\d]+/g, "_")
    .replace(/_$/, "")
    .toLowerCase();
}

/** A program may print one line of a PEM key. The BEGIN and END lines are not secret. */
function linesOf(value: string): string[] {
  const lines = value.split(/\r?\n/).filter((line) => !line.startsWith("-----"));
  return [value, ...lines].map((line) => line.trim());
}

function isDistinct(value: string): boolean {
  return value.length >= MIN_LENGTH && !STOCK_WORD.test(value);
}
