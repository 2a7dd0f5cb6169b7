import { jsonSchema, tool, type JSONSchema7, type Tool } from "ai";

import { failure, Towline, TowlineError, type Options } from "./client.js";
import { toolDefinitions, type Failure, type Operations } from "./generated.js";

type Name = keyof typeof toolDefinitions;
type Shapes<N extends Name> = Operations[(typeof toolDefinitions)[N]["operation"]];
export type DataTools = { [N in Name]: Tool<Shapes<N>["input"], Shapes<N>["output"] | Failure> };

/**
 * `listSources`, `explainQuery` and `queryData` for `generateText` and `streamText`. They never throw:
 * the server checks each input, so a model's mistake comes back as an answer that it can act on.
 */
export function tools(server: Towline | Options = {}): DataTools {
  const client = server instanceof Towline ? server : new Towline(server);
  const made = Object.values(toolDefinitions).map(({ name, operation, description, schema }) => [
    name,
    tool({
      description,
      inputSchema: jsonSchema<Shapes<Name>["input"]>(schema as unknown as JSONSchema7),
      execute: (input, options) =>
        client
          .call(operation, input, { signal: options?.abortSignal })
          .catch((error) =>
            error instanceof TowlineError ? error.failure : failure("not_sent", String(error), false),
          ),
    }),
  ]);
  return Object.fromEntries(made);
}
