# Two hosts with two GPUs each, on GKE. Replace IMAGE and BUCKET, and give the service account
# roles/storage.objectUser and roles/storage.bucketViewer on the bucket through Workload Identity.
# The image's CUDA 13 needs a node pool with driver 580 or later (gpu-driver-version=latest).
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: gcsperf
spec:
  failurePolicy:
    maxRestarts: 0 # A red run is a result.
  replicatedJobs:
    - name: hosts
      replicas: 1
      template:
        spec:
          completionMode: Indexed
          completions: 2
          parallelism: 2
          backoffLimit: 0
          activeDeadlineSeconds: 10800
          template:
            metadata:
              annotations:
                gke-gcsfuse/volumes: "true"
            spec:
              serviceAccountName: gcsperf
              restartPolicy: Never
              terminationGracePeriodSeconds: 120 # To remove the run's objects.
              nodeSelector:
                cloud.google.com/gke-accelerator: nvidia-l4
              containers:
                - name: gcsperf
                  image: IMAGE
                  args:
                    - --perf-backend=gcs
                    - --perf-bucket=gs://BUCKET/perf
                    - --perf-accelerator=gpu
                    - --perf-gate=strict
                    - --benchmark-storage=/results/baselines
                    - --benchmark-autosave
                    - --benchmark-compare # The first time: --benchmark-save=base
                  env:
                    - name: COORDINATOR_ADDRESS
                      value: gcsperf-hosts-0-0.gcsperf:29500
                    - name: NUM_NODES
                      value: "2"
                    - name: NODE_RANK
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                  resources:
                    limits:
                      nvidia.com/gpu: 2
                  volumeMounts:
                    - { name: results, mountPath: /results }
                    - { name: shared-memory, mountPath: /dev/shm }
              volumes:
                - name: results
                  csi:
                    driver: gcsfuse.csi.storage.gke.io
                    volumeAttributes:
                      bucketName: BUCKET
                      mountOptions: implicit-dirs,only-dir=results
                - name: shared-memory # For NCCL and the loaders' workers.
                  emptyDir: { medium: Memory }
