// Signing in and out, what the page needs to know as it starts, and the passphrase of a locked repository.
import { hostname } from "node:os";
import manifest from "../../../deno.json" with { type: "json" };
import { messageOf } from "../../base/errors.ts";
import { get, post, Text } from "../route.ts";
import type { Site } from "../site.ts";

export interface PageSession {
  version: string;
  host: string;
  hasPassword: boolean;
  /** Where the config file is, or would be. Absent if firn was given only `--repo`. */
  configPath?: string;
  hasConfig: boolean;
  /** Why the config file cannot be used. */
  configProblem?: string;
  repositories: string[];
}

function sessionOf(site: Site): PageSession {
  const { configPath, gate: { hasPassword } } = site;
  const known = { version: manifest.version, host: hostname(), hasPassword, configPath };
  try {
    const config = site.config();
    return { ...known, hasConfig: config !== undefined, repositories: site.locations(config) };
  } catch (error) {
    return { ...known, hasConfig: true, configProblem: messageOf(error), repositories: [] };
  }
}

export const SESSION_ROUTES = {
  "session": get({}, sessionOf),
  "sign-in": {
    ...post(
      { password: Text },
      ({ gate }, { password }, exchange) => ({ token: gate.signIn(password, exchange) }),
    ),
    isOpen: true,
  },
  "sign-out": post({}, ({ gate }, _, { request }) => gate.signOut(request)),
  "unlock": post(
    { repository: Text, passphrase: Text },
    (site, { repository, passphrase }) => site.unlock(repository, passphrase),
  ),
};
