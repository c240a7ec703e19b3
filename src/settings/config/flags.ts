import type { Key, Settings } from "./keys.ts";

type CamelCase<Name> = Name extends `${infer Head}-${infer Tail}` ? `${Head}${Capitalize<CamelCase<Tail>>}`
  : Name;

type Flags<Keys extends Key> = { [Name in Keys as CamelCase<Name>]?: Settings[Name] };

export function flagName(key: string): string {
  return key.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
}

/** The settings that belong to one table of keys, named as the command line's flags are. */
export function asFlags<Keys extends Key>(settings: Settings, keys: Record<Keys, unknown>): Flags<Keys> {
  const chosen = Object.entries(settings).filter(([key]) => key in keys);
  return Object.fromEntries(chosen.map(([key, value]) => [flagName(key), value])) as Flags<Keys>;
}
