// Where in S3 a repository is. This file is loaded for every location, so it does without the SDK.
import { badLocation } from "../store_options.ts";

export interface S3Location {
  kind: "s3";
  /** The canonical spelling. */
  display: string;
  bucket: string;
  /** Empty, or folders that end in a slash. */
  prefix: string;
  /** The server's URL without a final slash, where the location names one. */
  endpoint?: string;
}

export function parseS3Url(url: URL, forms = ""): S3Location {
  // restic and rclone users know a form that starts with the server.
  if (url.port || /\.amazonaws\.com(\.cn)?$/i.test(url.hostname)) {
    throw badLocation(
      "it must start with the bucket, not the server.",
      "Put the server's URL in AWS_ENDPOINT_URL.",
    );
  }
  if (!url.hostname) throw badLocation("it names no bucket.", forms);
  // Only old buckets and other providers have capitals, and they tell them from small letters.
  if (!/^[a-z0-9][\w.-]{1,253}[a-z0-9]$/i.test(url.hostname)) {
    throw badLocation("a bucket's name has at least 3 letters, digits, dots and hyphens.", forms);
  }
  const folders = decodeURIComponent(url.pathname).split("/").filter(Boolean);
  if (folders.some((folder) => /[\p{Cc}\\]|^\.\.?$/u.test(folder))) {
    throw badLocation("its prefix has a backslash, a control character or a folder that is only dots.");
  }
  const endpoint = /^\?endpoint=([^&]+)$/i.exec(url.search)?.[1];
  if (url.search && !endpoint) throw badLocation('only "endpoint=URL" may follow its "?".');
  const place = {
    bucket: url.hostname,
    prefix: folders.map((folder) => `${folder}/`).join(""),
    endpoint: endpoint && parseEndpoint(decodeURIComponent(endpoint), "its endpoint"),
  };
  return { kind: "s3", display: displayOf(place), ...place };
}

/** Two servers may each have a bucket of one name, so the spelling names any server but AWS. */
export function displayOf({ bucket, prefix, endpoint }: Omit<S3Location, "kind" | "display">): string {
  const path = [bucket, ...prefix.split("/").filter(Boolean).map(encodeURIComponent)].join("/");
  return `s3://${path}${isAws(endpoint) ? "" : `?endpoint=${endpoint}`}`;
}

export function isAws(endpoint: string | undefined): boolean {
  return !endpoint || /\.(amazonaws\.com(\.cn)?|api\.aws)$/.test(new URL(endpoint).hostname);
}

/** Providers often show a bare host name, which stands for https. */
export function parseEndpoint(text: string, subject: string): string {
  const url = URL.parse(text.includes("://") ? text : `https://${text}`);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw badLocation(
      `${subject} must be a server's URL, such as https://s3.example.com, with no key in it.`,
    );
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}
