apiVersion: v2
name: vrnic
description: Emulated RDMA cards for pods, with no hardware or kernel module
version: 0.1.0
appVersion: 0.1.0
