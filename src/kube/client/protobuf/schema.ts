import { obtain } from "../../../data/obtain.ts";
import { messages } from "./messages.ts";
import { SharedValues } from "./shared-values.ts";
import { wireTypes } from "./wire.ts";

export interface Field {
  readonly number: number;
  readonly tag: number;
  /** Its place in the JSON. */
  readonly place: number;
  /** Undefined if its own fields are inlined. */
  readonly key: string | undefined;
  readonly form: "value" | "pointer" | "list" | "map";
  readonly type: string;
  /** Unless the type is text, a number or a boolean. */
  readonly message: Message | undefined;
  readonly omitsEmpty: boolean;
  /** Of its single values, and of its whole lists or maps. */
  readonly values: SharedValues | undefined;
  readonly runs: SharedValues | undefined;
}

export interface Message {
  readonly name: string;
  /** In the order of the JSON. */
  readonly fields: readonly Field[];
  readonly byNumber: readonly (Field | undefined)[];
  /** A key of an inlined message gives the field that holds that message. */
  readonly byKey: ReadonlyMap<string, Field>;
}

const forms = { "": "value", "*": "pointer", "[]": "list", "map[]": "map" } as const;
/** These name the pod or its token's volume, so no two pods have the same. */
const individual = /^(Pod|ObjectMeta|PodSpec|PodStatus|Container|ContainerStatus)$/;
const parsed = new Map<string, Message>();

function parseField(text: string, place: number): Field {
  const [, number, key, mark, prefix = "", type = ""] = /^(\d+) (\S+?)(\??) (\*|\[\]|map\[\])?(\w+)$/.exec(text) ?? [];
  const form = forms[prefix as keyof typeof forms];
  const wireType = form !== "map" && /^(bool|int\d+)$/.test(type) ? wireTypes.integer : wireTypes.bytes;
  const isShared = !individual.test(type);
  return {
    number: Number(number),
    tag: Number(number) * 8 + wireType,
    place,
    key: key === "..." ? undefined : key,
    form,
    type,
    message: Object.hasOwn(messages, type) ? messageNamed(type) : undefined,
    omitsEmpty: mark === "?",
    values: isShared && wireType === wireTypes.bytes ? new SharedValues() : undefined,
    runs: isShared && (form === "list" || form === "map") ? new SharedValues() : undefined,
  };
}

export function messageNamed(name: string): Message {
  return obtain(parsed, name, () => {
    const fields = (messages[name] ?? "").split(", ").filter(Boolean).map(parseField);
    const byNumber: Field[] = [];
    const byKey = new Map<string, Field>();
    for (const field of fields) {
      byNumber[field.number] = field;
      for (const key of field.key ? [field.key] : (field.message?.byKey.keys() ?? [])) byKey.set(key, field);
    }
    return { name, fields, byNumber, byKey };
  });
}
