import { type Ingress, type ObjectRef, resources } from "../../../exports/kube.ts";
import { homeUid } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import { certificateName, isReservedName } from "../pod/remote-pod.ts";
import type { Copies } from "./copies.ts";
import { carriedAnnotations, ingressClassOf, isOfAnotherClass } from "./exposure.ts";
import { Reflector, type ReflectorSettings } from "./reflector.ts";
import type { Sources } from "./sources.ts";

export interface IngressSettings extends ReflectorSettings {
  options: ClusterOptions;
  onChange(this: void, ref?: ObjectRef): void;
}

function secretsOf(ingress: Ingress | undefined): string[] {
  return (ingress?.spec?.tls ?? []).flatMap(({ secretName }) => secretName || []);
}

/** Its Secrets have reserved names, so it serves no stranger's certificate while its own is missing. */
function ingressCopy({ metadata, spec = {} }: Ingress, remoteClass: string, namespace: string): Ingress {
  const tls = spec.tls?.map(({ secretName, ...one }) => ({
    ...one,
    secretName: secretName && certificateName(secretName, namespace),
  }));
  return {
    metadata: { annotations: { ...carriedAnnotations(metadata, remoteClass), [homeUid]: metadata?.uid ?? "" } },
    spec: { ingressClassName: remoteClass || undefined, defaultBackend: spec.defaultBackend, rules: spec.rules, tls },
  };
}

function withDefaultClass(wanted: Ingress, stored: Ingress): Ingress {
  const ingressClassName = wanted.spec?.ingressClassName ?? stored.spec?.ingressClassName;
  return { ...wanted, spec: { ...wanted.spec, ingressClassName } };
}

const userOf = (namespace: string): string => `ingresses/${namespace}`;

/** The Ingresses of the classes that the operator has named, and the TLS Secrets of those that the remote has taken. */
export class Ingresses {
  readonly copies: Copies<Ingress>;
  readonly #reflector: Reflector<Ingress>;
  readonly #sources: Sources;
  readonly #hasClasses: boolean;
  /** By the namespace at home: the remote one. */
  readonly #open = new Map<string, string>();

  constructor(settings: IngressSettings, sources: Sources) {
    const classes = settings.options.ingressClasses;
    [this.#sources, this.#hasClasses] = [sources, Object.keys(classes).length > 0];
    const copyOf = (ingress: Ingress): Promise<Ingress> => {
      const there = this.#open.get(ingress.metadata?.namespace ?? "") ?? "";
      return Promise.resolve(ingressCopy(ingress, ingressClassOf(ingress, classes) ?? "", there));
    };
    this.#reflector = new Reflector(settings, resources.ingresses, copyOf, {
      selects: (ingress) => ingressClassOf(ingress, classes) !== undefined,
      forUpdate: withDefaultClass,
      mustReplace: isOfAnotherClass,
      afterCopying: (home, there, ingresses) => this.#copySecrets(home, there, ingresses),
      onChange(ref): void {
        sources.secrets.sweep();
        settings.onChange(ref);
      },
    });
    this.copies = this.#reflector.copies;
  }

  open(home: string, there: string): void {
    if (!this.#hasClasses) return;
    this.#open.set(home, there);
    this.#reflector.open(home, there);
  }

  close(home: string): void {
    if (!this.#open.delete(home)) return;
    this.#reflector.close(home);
    this.#sources.release(userOf(home));
  }

  /** So that a restart of farlet takes no certificate away, even for a moment. */
  serves({ namespace, name }: ObjectRef): boolean {
    const { all, isDenied } = this.copies;
    if (!all) return this.#hasClasses && !isDenied && isReservedName(name);
    return all.some((copy) => copy.metadata?.namespace === namespace && secretsOf(copy).includes(name));
  }

  /** The names come from home: whoever edits a copy must not get to choose a Secret. */
  #copySecrets(home: string, there: string, ingresses: Ingress[]): Promise<void> {
    const names = (this.copies.isListed ? ingresses : []).flatMap((ingress) => {
      const served = secretsOf(this.copies.get({ namespace: there, name: ingress.metadata?.name ?? "" }));
      return secretsOf(ingress).filter((name) => served.includes(certificateName(name, there)));
    });
    return this.#sources.keepSecrets({ uid: userOf(home), namespace: home }, there, names);
  }
}
