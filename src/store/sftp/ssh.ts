// Starts the user's own ssh, and says why it has ended.
import { type ChildFailure, type Conversation, talkToChild } from "../../base/child_process.ts";
import { printable } from "../../base/text.ts";
import { NetworkFailure } from "../net/pacing.ts";
import { StoreError, type StoreErrorCode } from "../store.ts";
import type { StoreOptions } from "../store_options.ts";
import type { SftpLocation } from "./location.ts";

/** What ssh's config may turn on for a login, and a file transfer must do without. */
const TRANSFER_ONLY = [
  ...["-a", "-x", "-T"],
  ...["-oClearAllForwardings=yes", "-oPermitLocalCommand=no", "-oRemoteCommand=none"],
];
const NOT_FOUND = /^exited with (126|127|9009)$/;
const MAX_REASON_LENGTH = 300;

function destination({ user, port }: SftpLocation): string[] {
  return [...user ? ["-l", user] : [], ...port ? ["-p", port] : []];
}

/** ssh keeps the first value that it gets for an option, so those in the user's command win. */
export function startSsh(location: SftpLocation, options: StoreOptions): Conversation {
  const { env, passEnv, sshCommand, sshDirectory: cwd, lendTerminal } = options;
  const command = sshCommand?.trim() || env.FIRN_SSH_COMMAND?.trim() || "ssh";
  const args = [
    ...TRANSFER_ONLY,
    ...lendTerminal ? [] : ["-oBatchMode=yes"],
    ...[...destination(location), "-s", "--", location.host, "sftp"],
  ];
  // ssh must outlive a Ctrl-C, so that firn can still remove its unfinished files.
  const line = Deno.build.os === "windows"
    ? ["cmd", "/c", command, ...args]
    : ["/bin/sh", "-c", `trap '' INT; ${command} "$@"`, "sh", ...args];
  return talkToChild(line, { env, passEnv, cwd, keepsTerminal: !!lendTerminal, rawArguments: true });
}

/** Returns a `NetworkFailure` where another try may help. No message repeats the command: it may hold a secret. */
export function explainEnd(location: SftpLocation, failure: ChildFailure): StoreError | NetworkFailure {
  const { stderr, message, kind } = failure;
  const login = `\`${["ssh", ...destination(location), location.host].join(" ")}\``;
  const lastLine = stderr.split(/[\r\n]+/).findLast((line) => line.trim() !== "") ?? "";
  const said = printable(lastLine.trim().slice(0, MAX_REASON_LENGTH)).replace(/\.$/, "");
  const fatal = (code: StoreErrorCode, reason: string): StoreError =>
    new StoreError(code, `Cannot connect to ${location.display}: ${reason}`);
  if (kind === "start" || NOT_FOUND.test(message) || /is not recognized as an internal/.test(stderr)) {
    return fatal(
      "store-failed",
      "there is no ssh program that can be run. Install OpenSSH's client, or name one with --ssh-command.",
    );
  }
  if (/IDENTIFICATION HAS CHANGED|REVOKED HOST KEY/.test(stderr)) {
    return fatal(
      "credentials",
      "the server's host key has changed. Either it was set up anew, or another machine answers in its place. " +
        `Run ${login} to see the key.`,
    );
  }
  if (/Host key verification failed/.test(stderr)) {
    return fatal(
      "credentials",
      `ssh does not know the server's host key. Run ${login} once as this user, check the key and accept it.`,
    );
  }
  if (/Permission denied \(|Too many authentication failures/.test(stderr)) {
    const advice = /UNPROTECTED PRIVATE KEY/.test(stderr)
      ? "ssh ignored a key that other users can read. Give its file mode 600."
      : `Check the user and the key with ${login}. Without a terminal, ssh cannot ask for a password.`;
    return fatal("credentials", `the server refused the login. ${advice}`);
  }
  if (/subsystem request failed/.test(stderr)) {
    return fatal("store-failed", "the server does not offer SFTP. Turn that on in its settings.");
  }
  if (/bad configuration option|Bad owner or permissions|open user config file|^usage: ssh/im.test(stderr)) {
    const first = printable(stderr.trim().split(/[\r\n]/)[0].slice(0, MAX_REASON_LENGTH));
    return fatal("store-failed", `ssh says "${first}". Check ssh's config and --ssh-command.`);
  }
  return new NetworkFailure(said ? `ssh says "${said}"` : "the connection was closed");
}
