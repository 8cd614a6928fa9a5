# Measures two nodes of eight GPUs. Set the image, and for another number of nodes
# change completions, parallelism and WORLD_SIZE together.
#
#   kubectl apply -f job.yaml
#   kubectl logs -f --tail=-1 -l job-name=epbench,batch.kubernetes.io/job-completion-index=0
#   kubectl delete -f job.yaml
#
# The headless service gives each pod a DNS name, such as epbench-0.epbench.
apiVersion: v1
kind: Service
metadata:
  name: epbench
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: epbench
---
apiVersion: batch/v1
kind: Job
metadata:
  name: epbench
spec:
  completionMode: Indexed # sets JOB_COMPLETION_INDEX, which epbench takes as the node's number
  completions: 2
  parallelism: 2
  # No pod is retried, since it cannot rejoin a run. With backoffLimit instead, the first
  # pod to fail would have the others deleted, and pod 0's log with them.
  backoffLimitPerIndex: 0
  template:
    spec:
      subdomain: epbench
      restartPolicy: Never
      containers:
        - name: epbench
          image: registry.example.com/epbench:latest
          args: ["--mode=e2e"]
          env:
            - name: WORLD_SIZE
              value: "2"
            - name: MASTER_ADDR
              value: epbench-0.epbench
          resources:
            requests:
              cpu: "16"
            limits:
              nvidia.com/gpu: "8"
              # Add your cluster's RDMA resource, such as rdma/hca or vpc.amazonaws.com/efa.
              # Without it, traffic between nodes goes over TCP.
          securityContext:
            capabilities:
              add: [IPC_LOCK] # RDMA pins memory
