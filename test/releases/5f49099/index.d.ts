/** Something that went wrong: a stable code for scripts, the cause, and the next step. */
interface Problem {
    readonly reason: string;
    readonly message: string;
    readonly hint: string;
    /** Every node concerned. The message names only the first few. */
    readonly nodes?: readonly string[];
}
/** An expected failure. Any other error that reaches the top is a bug. */
declare class Failure extends Error {
    readonly problems: readonly Problem[];
    constructor(...problems: Problem[]);
}
/** Bad usage, config or input, found before anything was sent to the cluster. */
declare class UsageError extends Failure {
}

/** What a command takes. The last two are the predecessor's words. */
declare const COMPONENT_WORDS: readonly ["api", "rte", "nfd", "scheduler", "all", "topology-updater", "scheduler-plugin"];
type ComponentWord = (typeof COMPONENT_WORDS)[number];

declare const DEFAULT_CONFIG: {
    apiVersion: "tasd/v1";
    kind: "Config";
    cluster: {
        kubeconfig?: string | undefined;
        context?: string | undefined;
        platform?: string | undefined;
        distribution?: "kubeadm" | "k3s" | "rke2" | "k0s" | "microk8s" | "eks" | "gke" | "aks" | "talos" | undefined;
    };
    wait: {
        enabled: boolean;
        timeout: string;
        interval: string;
        maxUnready: string;
    };
    deploy: {
        atomic: boolean;
        adopt: boolean;
        forceConflicts: boolean;
        recreate: boolean;
        replaceUpdater: boolean;
        allowEmpty: boolean;
        allowReboot: boolean;
        canarySoak: string;
        canary?: string | undefined;
    };
    remove: {
        adopt: boolean;
        force: boolean;
        keepTopology: boolean;
        allowReboot: boolean;
    };
    images: {
        pullSecrets: string[];
        pullPolicy: "Always" | "IfNotPresent" | "Never";
        digests: boolean;
        registry?: string | undefined;
    };
    networkPolicy: {
        enabled: boolean;
        apiServerPorts?: number[] | undefined;
    };
    metrics: {
        enabled: boolean;
    };
    kubelet: {
        dir?: string | undefined;
        configPath?: string | undefined;
        topologyManagerPolicy?: "none" | "best-effort" | "restricted" | "single-numa-node" | undefined;
        topologyManagerScope?: "container" | "pod" | undefined;
    };
    openshift: {
        criHooks: boolean;
        machineConfigRole: string;
        scc?: "v1" | "v2" | undefined;
        selinuxPolicy?: boolean | undefined;
    };
    updater: {
        type: "RTE" | "NFD";
        syncPeriod: string;
        verbose: number;
        fingerprints: boolean;
        notify: boolean;
        maxUnavailable: string;
    };
    extra: unknown[];
    api: {
        labels: Record<string, string>;
        annotations: Record<string, string>;
        extra: unknown[];
        patches: {
            target: {
                kind: string;
                name?: string | undefined;
            };
            merge?: Record<string, unknown> | undefined;
            json?: {
                op: "replace" | "remove" | "add" | "move" | "copy" | "test";
                path: string;
                from?: string | undefined;
                value?: unknown;
            }[] | undefined;
        }[];
    };
    rte: {
        labels: Record<string, string>;
        annotations: Record<string, string>;
        extra: unknown[];
        patches: {
            target: {
                kind: string;
                name?: string | undefined;
            };
            merge?: Record<string, unknown> | undefined;
            json?: {
                op: "replace" | "remove" | "add" | "move" | "copy" | "test";
                path: string;
                from?: string | undefined;
                value?: unknown;
            }[] | undefined;
        }[];
        namespace: string;
        nodeSelector: Record<string, string>;
        tolerations: {
            key?: string | undefined;
            operator?: "Exists" | "Equal" | undefined;
            value?: string | undefined;
            effect?: "NoSchedule" | "PreferNoSchedule" | "NoExecute" | undefined;
            tolerationSeconds?: number | undefined;
        }[];
        priorityClassName: string;
        config?: string | undefined;
        image?: string | undefined;
        resources?: {
            requests?: Record<string, string> | undefined;
            limits?: Record<string, string> | undefined;
        } | undefined;
    };
    nfd: {
        labels: Record<string, string>;
        annotations: Record<string, string>;
        extra: unknown[];
        patches: {
            target: {
                kind: string;
                name?: string | undefined;
            };
            merge?: Record<string, unknown> | undefined;
            json?: {
                op: "replace" | "remove" | "add" | "move" | "copy" | "test";
                path: string;
                from?: string | undefined;
                value?: unknown;
            }[] | undefined;
        }[];
        namespace: string;
        nodeSelector: Record<string, string>;
        tolerations: {
            key?: string | undefined;
            operator?: "Exists" | "Equal" | undefined;
            value?: string | undefined;
            effect?: "NoSchedule" | "PreferNoSchedule" | "NoExecute" | undefined;
            tolerationSeconds?: number | undefined;
        }[];
        priorityClassName: string;
        config?: string | undefined;
        image?: string | undefined;
        resources?: {
            requests?: Record<string, string> | undefined;
            limits?: Record<string, string> | undefined;
        } | undefined;
    };
    scheduler: {
        profileName: string;
        replicas: number;
        verbose: number;
        controlPlane: "preferred" | "required" | "ignored";
        scoring: {
            type: "LeastAllocated" | "MostAllocated" | "BalancedAllocation" | "LeastNUMANodes" | "None";
            resources?: {
                name: string;
                weight: number;
            }[] | undefined;
        };
        cache: {
            resyncPeriod: string;
            foreignPodsDetect?: "None" | "All" | "OnlyExclusiveResources" | undefined;
            resyncMethod?: "All" | "OnlyExclusiveResources" | "Autodetect" | undefined;
            informerMode?: "Shared" | "Dedicated" | undefined;
            resyncScope?: "All" | "OnlyResources" | undefined;
        };
        discardReservedNodes: boolean;
        labels: Record<string, string>;
        annotations: Record<string, string>;
        extra: unknown[];
        patches: {
            target: {
                kind: string;
                name?: string | undefined;
            };
            merge?: Record<string, unknown> | undefined;
            json?: {
                op: "replace" | "remove" | "add" | "move" | "copy" | "test";
                path: string;
                from?: string | undefined;
                value?: unknown;
            }[] | undefined;
        }[];
        namespace: string;
        nodeSelector: Record<string, string>;
        tolerations: {
            key?: string | undefined;
            operator?: "Exists" | "Equal" | undefined;
            value?: string | undefined;
            effect?: "NoSchedule" | "PreferNoSchedule" | "NoExecute" | undefined;
            tolerationSeconds?: number | undefined;
        }[];
        priorityClassName: string;
        lease?: string | undefined;
        preemptionMode?: "Disabled" | "Enabled" | undefined;
        image?: string | undefined;
        resources?: {
            requests?: Record<string, string> | undefined;
            limits?: Record<string, string> | undefined;
        } | undefined;
    };
};
/** The effective settings. Taken from a value, so that the published types spell it out and need no zod. */
type Config = typeof DEFAULT_CONFIG;
type Sparse<T> = T extends readonly unknown[] ? T : T extends object ? {
    readonly [K in keyof T]?: Sparse<T[K]>;
} : T;
/** Settings as in tasd.yaml, any of which may be left out. */
type ConfigInput = Sparse<Config>;

/** Reads a tasd.yaml. */
declare function readConfig(file: string): Promise<Config>;

type Fields = Record<string, unknown>;

interface Kind {
    readonly apiVersion: string;
    readonly kind: string;
}
interface OwnerReference extends Kind {
    readonly name: string;
    readonly uid: string;
    readonly controller?: boolean;
}
interface ManagedFields {
    readonly manager?: string;
    readonly operation?: string;
    readonly apiVersion?: string;
    readonly subresource?: string;
    readonly time?: string;
    readonly fieldsType?: string;
    readonly fieldsV1?: Fields;
}
interface Metadata {
    name: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    uid?: string;
    resourceVersion?: string;
    generation?: number;
    creationTimestamp?: string;
    deletionTimestamp?: string;
    finalizers?: string[];
    ownerReferences?: OwnerReference[];
    managedFields?: ManagedFields[];
}
/** Any Kubernetes object, as plain JSON. */
interface KubeObject {
    apiVersion: string;
    kind: string;
    metadata: Metadata;
    [field: string]: unknown;
}

type Action = 'created' | 'configured' | 'unchanged' | 'deleted' | 'absent' | 'kept' | 'skipped' | 'failed';
/** What a run did, or would do, to one object. */
interface ObjectResult {
    readonly component: string;
    readonly apiVersion: string;
    readonly kind: string;
    /** Empty for a cluster-scoped object. */
    readonly namespace: string;
    readonly name: string;
    readonly action: Action;
    /** Why, where the action alone does not say. */
    readonly reason?: string;
    /** A unified diff, in a plan. */
    readonly diff?: string;
}
type RunEvent = {
    readonly type: 'context';
    readonly context: string;
    readonly server: string;
} | {
    readonly type: 'object';
    readonly object: ObjectResult;
}
/** The state of something that takes time. `status` is absent once it has ended. */
 | {
    readonly type: 'progress';
    readonly subject: string;
    readonly status?: string;
} | {
    readonly type: 'info' | 'warning' | 'request';
    readonly message: string;
}
/** What the operator's own command printed for a node. */
 | {
    readonly type: 'output';
    readonly node: string;
    readonly message: string;
};

/** What every operation takes. */
interface Options {
    /** Settings as in tasd.yaml. */
    readonly config?: ConfigInput;
    /** Stops the operation cleanly. It then returns a report with the error `Interrupted`. */
    readonly signal?: AbortSignal;
    readonly onEvent?: (event: RunEvent) => void;
    /** Where KUBECONFIG and the proxy variables are read. The default is `process.env`. */
    readonly env?: Readonly<Record<string, string | undefined>>;
}
/** What every operation returns, whether it worked or not. Only bad input throws. */
interface Report {
    readonly ok: boolean;
    /** The kubeconfig context; empty when no cluster was used. */
    readonly context: string;
    readonly warnings: readonly string[];
    readonly errors: readonly Problem[];
}

interface Rollback {
    readonly ok: boolean;
    readonly objects: readonly ObjectResult[];
    readonly errors: readonly Problem[];
}
interface ChangeReport extends Report {
    /** What the run did, in order, before any rollback. */
    readonly objects: readonly ObjectResult[];
    /** Present when an atomic deploy or a canary was undone. */
    readonly rollback?: Rollback;
}

interface StackOptions extends Options {
    /** The default is `all`. */
    readonly components?: readonly ComponentWord[];
}

/** Makes the cluster match the config. */
declare function deploy(options?: StackOptions): Promise<ChangeReport>;

/** What one container, or the whole pod if `container` is empty, lacks in a zone. */
interface Lack {
    readonly container: string;
    readonly resource: string;
    readonly requested: string;
    readonly available: string;
    readonly missing: string;
    readonly message: string;
}
interface NodeExplanation {
    readonly name: string;
    /** The NUMA plugin's verdict alone. */
    readonly fits: boolean;
    readonly reason: string;
    /** Whether taints, selectors and the node's size admit the pod too. */
    readonly eligible: boolean;
    readonly score?: number;
    /** `containers` are those that the plugin puts there. */
    readonly zones: readonly {
        readonly name: string;
        readonly containers: readonly string[];
        readonly lacks: readonly Lack[];
    }[];
    /** The smallest change of requests that would fit. */
    readonly nearest?: readonly {
        readonly container: string;
        readonly requests: Readonly<Record<string, string>>;
    }[];
    readonly notes: readonly string[];
}

interface Selection {
    /** Node names. */
    readonly nodes?: readonly string[];
    /** A label selector, as kubectl's -l takes it. */
    readonly selector?: string;
}

interface TopologyOptions extends Options, Selection {
    /** A file with the output of `kubectl get nodes,noderesourcetopologies`, to read in place of the cluster. */
    readonly from?: string;
}

interface ExplainOptions extends TopologyOptions {
    /** A Pod or workload: a manifest, a path, `-` for stdin, or KIND/NAME in the cluster. */
    readonly pod: string | object;
    /** For KIND/NAME. The default is the context's. */
    readonly namespace?: string;
}
interface Explanation {
    readonly subject: string;
    readonly qosClass: string;
    readonly scoring: string;
    /** What holds for the pod on any node. Each node's notes repeat these. */
    readonly notes: readonly string[];
    readonly nodes: readonly NodeExplanation[];
}
/** `ok` means that the pod fits at least one node that admits it. */
interface ExplainReport extends Report, Explanation {
}
/** The scheduler plugin's verdict on a pod for each node, with what the pod lacks where it does not fit. */
declare function explain(options: ExplainOptions): Promise<ExplainReport>;

interface PlanOptions extends StackOptions {
    /** Show a change that needs --force-conflicts, --recreate or --allow-reboot instead of refusing it, as `diff` does. */
    readonly lenient?: boolean;
}
/** What `deploy` would do, with a diff for each change. It writes nothing, not even the lock. */
declare function plan(options?: PlanOptions): Promise<ChangeReport>;

interface RemoveOptions extends StackOptions {
    /** Only report what would be deleted. */
    readonly dryRun?: boolean;
}
/** Deletes what tasd owns of these components. It needs none of the settings that the deploy had. */
declare function remove(options?: RemoveOptions): Promise<ChangeReport>;

/** The objects that a deploy would apply, in apply order. It needs no cluster. */
declare function render(options?: StackOptions): Promise<KubeObject[]>;

interface Finding {
    readonly severity: 'error' | 'warning';
    /** A stable code. */
    readonly reason: string;
    /** Empty unless it concerns one node. */
    readonly node: string;
    readonly message: string;
    readonly hint: string;
}

interface ComponentStatus {
    readonly name: string;
    /** Its image's tag, or for the API the version that is served. */
    readonly version: string;
    readonly ready: boolean;
    readonly message: string;
}

/** `ok` means healthy. `errors` holds what could not be checked, and `findings` what is wrong. */
interface StatusReport extends Report {
    readonly components: readonly ComponentStatus[];
    readonly findings: readonly Finding[];
}
/** Says whether the installed stack works, and how to put right what does not. */
declare function status(options?: Options): Promise<StatusReport>;

interface ValidateOptions extends StackOptions {
    /** Check the nodes with these labels, and not all workers. */
    readonly selector?: string;
    /** Check this KubeletConfiguration or configz reply, and no cluster. */
    readonly kubeletConfig?: string;
}
interface ValidationResult extends Problem {
    /** Empty for the cluster as a whole, and for a file. */
    readonly node: string;
    readonly area: 'kubelet' | 'cluster';
    readonly component: string;
    readonly setting: string;
    readonly expected: string;
    readonly detected: string;
}
/** What puts a group of nodes with the same findings right. */
interface Fix {
    readonly nodes: readonly string[];
    readonly kubeletConfig: Readonly<Record<string, unknown>>;
    readonly steps: readonly string[];
}
interface ValidateReport {
    readonly success: boolean;
    /** False if something could not be checked, such as a node that did not answer. */
    readonly complete: boolean;
    readonly context: string;
    /** How many kubelets were checked. */
    readonly checked: number;
    readonly errors: readonly ValidationResult[];
    readonly warnings: readonly ValidationResult[];
    readonly fixes: readonly Fix[];
}
/** Checks the server's version, the workers' kubelets, and what would block a deploy. */
declare function validate(options?: ValidateOptions): Promise<ValidateReport>;

export { Failure, UsageError, deploy, explain, plan, readConfig, remove, render, status, validate };
export type { Action, ChangeReport, ComponentWord, Config, ConfigInput, ExplainOptions, ExplainReport, KubeObject, ObjectResult, Options, PlanOptions, Problem, RemoveOptions, Report, RunEvent, StackOptions, StatusReport, ValidateOptions, ValidateReport };
