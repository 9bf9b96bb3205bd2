# Three Slurm jobs that write to one claim. docs/start/ssh-guide.md and slurm-guide.md have the configuration that this needs.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: results
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 1Gi } }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: squares
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      annotations:
        slurm.farlet.io/time: "5" # minutes
    spec:
      restartPolicy: Never
      containers:
        - name: square
          image: busybox
          command: [sh, -c, 'n=$JOB_COMPLETION_INDEX; echo "$n squared is $((n * n))" | tee /results/$n.txt']
          resources:
            requests: { cpu: 1, memory: 64Mi }
          volumeMounts: [{ name: results, mountPath: /results }]
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: results }
