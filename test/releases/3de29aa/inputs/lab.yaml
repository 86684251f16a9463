apiVersion: tasd/v1
kind: Config
scheduler: { profileName: lab-scheduler }
