// AWS's variables and profiles. The SDK would read those of the process, but each backup can have its own.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { MiB } from "../../base/buffers.ts";
import { readTextFile, splitLines } from "../../files/text_file.ts";
import { StoreError } from "../store.ts";
import { type Environment, expandHome, homeDirectory, readVariable } from "../store_options.ts";
import { parseEndpoint } from "./location.ts";

/** A key that is indented below another is named after both, as in `s3.endpoint_url`. */
export type Profile = Record<string, string | undefined>;

const MAX_FILE_BYTES = 16 * MiB;

export function signInError(reason: string): StoreError {
  return new StoreError("credentials", `Cannot sign in to S3: ${reason}`);
}

export class AwsSettings {
  readonly profileName: string;
  /** Whether the user has chosen that profile. */
  readonly namesProfile: boolean;
  /** By their headings, without the word `profile`. */
  readonly #sections = new Map<string, Profile>();

  constructor(private readonly env: Environment) {
    const named = this.variable("AWS_PROFILE") ?? this.variable("AWS_DEFAULT_PROFILE");
    this.profileName = named ?? "default";
    this.namesProfile = named !== undefined;
    this.#readFile("AWS_CONFIG_FILE", "config");
    this.#readFile("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  }

  variable(name: string): string | undefined {
    return readVariable(this.env, name);
  }

  profile(name = this.profileName): Profile | undefined {
    return this.#sections.get(name);
  }

  get region(): string | undefined {
    const region = this.variable("AWS_REGION") ?? this.variable("AWS_DEFAULT_REGION") ??
      this.profile()?.region;
    if (region === undefined || isRegion(region)) return region?.toLowerCase();
    throw signInError("the region in AWS_REGION or the profile must be a name such as eu-west-1.");
  }

  get caFile(): string | undefined {
    const path = this.variable("AWS_CA_BUNDLE") ?? this.profile()?.ca_bundle;
    return path && expandHome(path, this.env);
  }

  /** Undefined for AWS's own. */
  endpoint(service: "s3" | "sts"): string | undefined {
    const own = `AWS_ENDPOINT_URL_${service.toUpperCase()}`;
    const name = [own, "AWS_ENDPOINT_URL"].find((name) => this.variable(name));
    if (name) return parseEndpoint(this.variable(name)!, name);
    const profile = this.profile() ?? {};
    const key = `${service}.endpoint_url`;
    const url = this.profile(`services ${profile.services}`)?.[key] ?? profile[key] ?? profile.endpoint_url;
    return url && parseEndpoint(url, `endpoint_url in the profile ${this.profileName}`);
  }

  #readFile(variable: string, name: string): void {
    const [given, home] = [this.variable(variable), homeDirectory(this.env)];
    const path = given ? expandHome(given, this.env) : home && join(home, ".aws", name);
    if (!path || !existsSync(path)) return;
    let section: Profile = {};
    let parent: { key: string; indent: number } | undefined;
    for (const line of splitLines(readTextFile(path, `AWS's ${name} file`, MAX_FILE_BYTES))) {
      const text = line.split(/(?:^|\s)[#;]/, 1)[0].trim();
      const equals = text.indexOf("=");
      if (text.startsWith("[") && text.endsWith("]")) {
        const heading = text.slice(1, -1).trim().replace(/\s+/g, " ").replace(/^profile /i, "");
        section = this.#sections.getOrInsert(heading.replace(/["']/g, ""), Object.create(null));
        parent = undefined;
      } else if (equals > 0) {
        const [key, indent] = [text.slice(0, equals).trim().toLowerCase(), line.search(/\S/)];
        const value = text.slice(equals + 1).trim().replace(/^(["'])([^"']*)\1$/, "$2");
        if (parent && indent <= parent.indent) parent = undefined;
        if (value) section[parent ? `${parent.key}.${key}` : key] = value;
        else parent ??= { key, indent };
      }
    }
  }
}

/** A region becomes part of a host's name. */
export function isRegion(text: string): boolean {
  return /^[a-z0-9][a-z0-9-]{0,62}$/i.test(text);
}
