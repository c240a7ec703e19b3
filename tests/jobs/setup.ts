import assert from "node:assert/strict";
import { Output } from "../../src/cli/terminal/output.ts";
import { Sandbox } from "../support/sandbox.ts";

export const DEFAULTS = '[defaults]\nrepo = "repo"\nno-passphrase = true\n';

/** A sandbox with a config file in its root, and no FIRN_REPO. Its first run creates the repository. */
export function configured(config, tree = { "a.txt": "a" }) {
  const box = new Sandbox(tree);
  box.env.FIRN_REPO = undefined;
  box.env.FIRN_CREATE = "true";
  box.env.FIRN_CONFIG = box.path("config.toml");
  Deno.writeTextFileSync(box.env.FIRN_CONFIG, config);
  return box;
}

/** For calling the command line's functions in this process. What they would say on stderr goes to `said`. */
export function sessionIn(box, env = {}) {
  const said = [];
  const output = new Output({ quiet: true }, {});
  output.warn = output.note = output.error = (text) => void said.push(text);
  return { output, said, env: box.variables(env), signal: new AbortController().signal, entry: "" };
}

/** A command for a config file, which runs a line of JavaScript. */
export function script(code) {
  return JSON.stringify([Deno.execPath(), "eval", "--no-config", code]);
}

/** Records requests. Paths that start with /hang get no answer, and /broken an error. */
export function webhookServer() {
  const requests = [];
  const closing = Promise.withResolvers();
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { pathname, searchParams } = new URL(request.url);
    const { method, headers } = request;
    requests.push({
      pathname,
      searchParams,
      method,
      headers: new Headers(headers),
      body: await request.text(),
    });
    if (pathname.startsWith("/hang")) await closing.promise;
    return new Response(null, { status: pathname.startsWith("/broken") ? 500 : 200 });
  });
  return {
    url: `http://127.0.0.1:${server.addr.port}`,
    requests,
    async [Symbol.asyncDispose]() {
      closing.resolve();
      await server.shutdown();
    },
  };
}

export async function until(condition) {
  for (const deadline = Date.now() + 60_000; !condition();) {
    if (Date.now() > deadline) throw new Error(`Waited in vain for ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

/** Answers each question once it is asked, on a terminal that util-linux's `script` provides. */
export async function converse(box, args, env, answers, code = 0) {
  const line = box.commandLine(args).map((word) => `'${word}'`).join(" ");
  await using child = new Deno.Command("script", {
    args: ["-qec", line, "/dev/null"],
    clearEnv: true,
    env: box.variables(env),
    cwd: box.root,
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  let [screen, read] = ["", 0];
  const shown = child.stdout.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (screen += text) }));
  const keyboard = child.stdin.getWriter();
  for (const [question, answer] of answers) {
    await until(() => screen.includes(question, read)).catch(() =>
      assert.fail(`No "${question}" in:\n${screen}`)
    );
    read = screen.length;
    await keyboard.write(new TextEncoder().encode(`${answer}\n`));
  }
  assert.equal((await child.status).code, code, screen);
  await Promise.all([shown, keyboard.close().catch(() => {})]);
  return screen;
}
