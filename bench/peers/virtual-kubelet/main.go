// Nodes of the Go virtual-kubelet framework whose pods start at once, as a peer for the benchmarks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	"github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
)

// instant runs nothing. The embedded interface stands for the streams, which no benchmark asks of it.
type instant struct {
	nodeutil.Provider
	pods   sync.Map
	notify func(*corev1.Pod)
	events chan<- *corev1.Event
}

func (p *instant) NotifyPods(_ context.Context, notify func(*corev1.Pod)) { p.notify = notify }

// report writes the fields that the other contenders write.
func (p *instant) report(pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus, state corev1.ContainerState) *corev1.Pod {
	now, runs := metav1.Now(), ready == corev1.ConditionTrue
	pod = pod.DeepCopy()
	pod.Status = corev1.PodStatus{
		Phase: phase, ObservedGeneration: pod.Generation, StartTime: &now, QOSClass: pod.Status.QOSClass,
		HostIP: "127.0.0.1", HostIPs: []corev1.HostIP{{IP: "127.0.0.1"}},
		PodIP: "198.18.0.1", PodIPs: []corev1.PodIP{{IP: "198.18.0.1"}},
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		condition := corev1.PodCondition{Type: kind, Status: ready, ObservedGeneration: pod.Generation, LastTransitionTime: now}
		if kind == corev1.PodInitialized || kind == corev1.PodScheduled {
			condition.Status = corev1.ConditionTrue
		}
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	}
	for _, container := range pod.Spec.Containers {
		status := corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: runs, Started: &runs, State: state,
			ImageID: "instant://" + container.Image, ContainerID: fmt.Sprintf("instant://%s-%s-0", pod.UID, container.Name),
			Resources: &container.Resources, AllocatedResources: container.Resources.Requests,
		}
		for _, mount := range container.VolumeMounts {
			mounted := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
			if mount.ReadOnly {
				disabled := corev1.RecursiveReadOnlyDisabled
				mounted.RecursiveReadOnly = &disabled
			}
			status.VolumeMounts = append(status.VolumeMounts, mounted)
		}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
	}
	p.notify(pod)
	return pod
}

// record queues an event for each container, if events are wanted.
func (p *instant) record(pod *corev1.Pod, reason, verb string) {
	if p.events == nil {
		return
	}
	now, node := metav1.Now(), pod.Spec.NodeName
	for _, container := range pod.Spec.Containers {
		p.events <- &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: strings.ToLower(pod.Name + "." + container.Name + "." + reason)},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
				FieldPath: "spec.containers{" + container.Name + "}",
			},
			Type: corev1.EventTypeNormal, Reason: reason, Message: verb + " container " + container.Name,
			Source: corev1.EventSource{Component: "kubelet", Host: node}, ReportingController: "kubelet", ReportingInstance: node,
			FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}
	}
}

// writeEvents drops none, as client-go's recorder would in a burst.
func writeEvents(client kubernetes.Interface) chan<- *corev1.Event {
	events := make(chan *corev1.Event, 100_000)
	for range 32 {
		go func() {
			for event := range events {
				if _, err := client.CoreV1().Events(event.Namespace).Create(context.Background(), event, metav1.CreateOptions{}); err != nil {
					log.Print(err)
				}
			}
		}()
	}
	return events
}

func (p *instant) CreatePod(_ context.Context, pod *corev1.Pod) error {
	p.record(pod, "Started", "Started")
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	p.pods.Store(pod.Namespace+"/"+pod.Name, p.report(pod, corev1.PodRunning, corev1.ConditionTrue, state))
	return nil
}

func (p *instant) UpdatePod(context.Context, *corev1.Pod) error { return nil }

func (p *instant) DeletePod(_ context.Context, pod *corev1.Pod) error {
	if _, found := p.pods.LoadAndDelete(pod.Namespace + "/" + pod.Name); !found {
		return errdefs.NotFound("no such pod")
	}
	p.record(pod, "Killing", "Stopping")
	state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}}
	p.report(pod, corev1.PodSucceeded, corev1.ConditionFalse, state)
	return nil
}

func (p *instant) GetPod(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	if pod, found := p.pods.Load(namespace + "/" + name); found {
		return pod.(*corev1.Pod), nil
	}
	return nil, errdefs.NotFound("no such pod")
}

func (p *instant) GetPodStatus(ctx context.Context, namespace, name string) (*corev1.PodStatus, error) {
	pod, err := p.GetPod(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	return &pod.Status, nil
}

func (p *instant) GetPods(context.Context) (pods []*corev1.Pod, _ error) {
	p.pods.Range(func(_, pod any) bool {
		pods = append(pods, pod.(*corev1.Pod))
		return true
	})
	return pods, nil
}

// unlimitedClient has no rate limit, and speaks protobuf.
func unlimitedClient() kubernetes.Interface {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	config.QPS = -1
	config.ContentType = "application/vnd.kubernetes.protobuf"
	return kubernetes.NewForConfigOrDie(config)
}

// tune lifts the limits of the three queues, and has all nodes share one client.
func tune(workers int) []nodeutil.NodeOpt {
	unlimited := func() workqueue.TypedRateLimiter[any] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[any](time.Millisecond, 10*time.Second)
	}
	return []nodeutil.NodeOpt{
		nodeutil.WithClient(unlimitedClient()),
		func(config *nodeutil.NodeConfig) error {
			config.NumWorkers = workers
			return nil
		},
		nodeutil.WithPodControllerConfigOverrides(func(config *node.PodControllerConfig) error {
			config.SyncPodsFromKubernetesRateLimiter = unlimited()
			config.DeletePodsFromKubernetesRateLimiter = unlimited()
			config.SyncPodStatusFromProviderRateLimiter = unlimited()
			return nil
		}),
	}
}

func main() {
	count := flag.Int("nodes", 1, "how many, named from sim-0")
	workers := flag.Int("workers", 0, "for each node, with the rate limits lifted; 0 keeps every default")
	hasEvents := flag.Bool("events", false, "record Started and Killing for each container")
	flag.Parse()
	// The framework's own events are not those of the other contenders.
	options := []nodeutil.NodeOpt{func(config *nodeutil.NodeConfig) error {
		config.EventRecorder = &record.FakeRecorder{}
		return nil
	}}
	if *workers > 0 {
		options = append(options, tune(*workers)...)
	}
	var events chan<- *corev1.Event
	if *hasEvents {
		events = writeEvents(unlimitedClient())
	}
	provide := func(config nodeutil.ProviderConfig) (nodeutil.Provider, node.NodeProvider, error) {
		capacity := corev1.ResourceList{"cpu": resource.MustParse("32"), "memory": resource.MustParse("256Gi"), "pods": resource.MustParse("10k")}
		config.Node.Status.Capacity, config.Node.Status.Allocatable = capacity, capacity
		return &instant{events: events}, nil, nil
	}
	for index := range *count {
		virtual, err := nodeutil.NewNode(fmt.Sprintf("sim-%d", index), provide, options...)
		if err != nil {
			log.Fatal(err)
		}
		go func() { log.Fatal(virtual.Run(context.Background())) }()
	}
	select {}
}
