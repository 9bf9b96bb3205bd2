# Two pods that talk through a Service, on the node `containers` of `farlet dev`, which runs them with a busybox of its own.
apiVersion: v1
kind: Service
metadata:
  name: hello-web
  labels:
    farlet.io/example: hello-web
spec:
  selector: { farlet.io/example: hello-web }
  ports: [{ port: 80 }]
---
apiVersion: v1
kind: Pod
metadata:
  name: hello-web
  labels:
    farlet.io/example: hello-web
spec:
  terminationGracePeriodSeconds: 1
  nodeSelector: { kubernetes.io/hostname: containers }
  containers:
    - name: hello-web
      image: busybox
      command:
        - sh
        - -c
        - |
          echo "Hello from pod hello-web at $(hostname -i)" >index.html
          trap exit TERM
          httpd -f -p 80 & wait
      workingDir: /www
      readinessProbe: { httpGet: { port: 80 }, periodSeconds: 1 }
---
apiVersion: v1
kind: Pod
metadata:
  name: hello-caller
  labels:
    farlet.io/example: hello-caller
spec:
  terminationGracePeriodSeconds: 1
  nodeSelector: { kubernetes.io/hostname: containers }
  containers:
    - name: hello-caller
      image: busybox
      command:
        - sh
        - -c
        - |
          until answer=$(wget -qO- http://hello-web 2>/dev/null); do sleep 0.1; done
          echo "$answer, through its Service to pod hello-caller at $(hostname -i)"
          trap exit TERM
          sleep infinity & wait
