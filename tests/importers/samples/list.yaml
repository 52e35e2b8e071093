- title: Ship the basket
  priority: high
  status: todo
  labels: bug, api
  estimate: 3
  subtasks:
    - Store it
    - title: Fuzz it
      optional: true
- 1.10
