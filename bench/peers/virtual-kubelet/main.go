// Nodes of the Go virtual-kubelet framework whose pods start at once, as a peer for the benchmarks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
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
	"k8s.io/client-go/util/workqueue"
)

// instant runs nothing. The embedded interface stands for the streams, which no benchmark asks of it.
type instant struct {
	nodeutil.Provider
	pods   sync.Map
	notify func(*corev1.Pod)
}

func (p *instant) NotifyPods(_ context.Context, notify func(*corev1.Pod)) { p.notify = notify }

func (p *instant) report(pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus, state corev1.ContainerState) *corev1.Pod {
	now := metav1.Now()
	pod = pod.DeepCopy()
	pod.Status = corev1.PodStatus{Phase: phase, HostIP: "127.0.0.1", PodIP: "198.18.0.1", StartTime: &now, QOSClass: pod.Status.QOSClass}
	for _, kind := range []corev1.PodConditionType{corev1.PodInitialized, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: ready, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: ready == corev1.ConditionTrue, State: state}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
	}
	p.notify(pod)
	return pod
}

func (p *instant) CreatePod(_ context.Context, pod *corev1.Pod) error {
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	p.pods.Store(pod.Namespace+"/"+pod.Name, p.report(pod, corev1.PodRunning, corev1.ConditionTrue, state))
	return nil
}

func (p *instant) UpdatePod(context.Context, *corev1.Pod) error { return nil }

func (p *instant) DeletePod(_ context.Context, pod *corev1.Pod) error {
	if _, found := p.pods.LoadAndDelete(pod.Namespace + "/" + pod.Name); !found {
		return errdefs.NotFound("no such pod")
	}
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

// tune lifts the limits of the client and of the three queues, and has all nodes share one client that speaks protobuf.
func tune(workers int) []nodeutil.NodeOpt {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	config.QPS = -1
	config.ContentType = "application/vnd.kubernetes.protobuf"
	unlimited := func() workqueue.TypedRateLimiter[any] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[any](time.Millisecond, 10*time.Second)
	}
	return []nodeutil.NodeOpt{
		nodeutil.WithClient(kubernetes.NewForConfigOrDie(config)),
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
	flag.Parse()
	var options []nodeutil.NodeOpt
	if *workers > 0 {
		options = tune(*workers)
	}
	provide := func(config nodeutil.ProviderConfig) (nodeutil.Provider, node.NodeProvider, error) {
		capacity := corev1.ResourceList{"cpu": resource.MustParse("32"), "memory": resource.MustParse("256Gi"), "pods": resource.MustParse("10k")}
		config.Node.Status.Capacity, config.Node.Status.Allocatable = capacity, capacity
		return &instant{}, nil, nil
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
