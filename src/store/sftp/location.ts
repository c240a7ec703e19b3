// Where on which server a repository is. This file is loaded for every location.
import { badLocation } from "../store_options.ts";

export interface SftpLocation {
  kind: "sftp";
  /** The canonical spelling: fit to print. */
  display: string;
  user?: string;
  /** A name, an address, or an alias from ssh's config. */
  host: string;
  port?: string;
  /** Absolute, with no slash at the end, so the server's top folder is "". */
  path: string;
}

export const SFTP_FORM = "sftp://[USER@]HOST[:PORT]/ABSOLUTE/PATH";

// ssh takes a word that starts with a dash for an option, and hands both names to a ProxyCommand's shell.
const HOST = /^(\w[\w.-]*|\[[\da-f:.]+\])$/i;
const USER = /^[\p{L}\p{N}_]([\p{L}\p{N}_.@+-]|\\(?=[\p{L}\p{N}]))*$/u;

export function parseSftpUrl(url: URL): SftpLocation {
  const advice = `Use ${SFTP_FORM}.`;
  if (url.password) {
    throw badLocation("it holds a password. Leave that out: ssh asks for it, or uses your key.");
  }
  if (!HOST.test(url.hostname)) throw badLocation("its host's name is not valid.", advice);
  const user = decodeURIComponent(url.username) || undefined;
  if (user && !USER.test(user)) throw badLocation("its user's name is not valid.", advice);
  if (url.port === "0") throw badLocation("its port is not valid.", advice);
  if (url.pathname === "") throw badLocation("it names no folder.", advice);
  if (/[?#]/.test(url.href)) throw badLocation('in its path, write "?" as %3F and "#" as %23.');
  const folders = decodeURIComponent(url.pathname).split("/").filter((folder) => folder !== "");
  if (folders[0]?.startsWith("~")) {
    throw badLocation("~ is not expanded on the server. Write the whole path, such as /home/ann/backups.");
  }
  if (folders.some((folder) => /\p{Cc}|^\.\.?$/u.test(folder))) {
    throw badLocation('its path has a control character, or an encoded "." or "..".');
  }
  const shownPath = folders.map((folder) => folder.replace(/[%?#\s]/g, encodeURIComponent)).join("/");
  return {
    kind: "sftp",
    display: `sftp://${user ? `${encodeURIComponent(user)}@` : ""}${url.host}/${shownPath}`,
    user,
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port: url.port || undefined,
    path: folders.map((folder) => `/${folder}`).join(""),
  };
}
