apiVersion: v2
name: hone
description: A Hone tuning server and its pools of workers
type: application
version: 0.1.0
appVersion: 0.1.0
