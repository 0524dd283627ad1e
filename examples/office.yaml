tasks:
  - name: morning digest
    description: Tell the team how many urgent emails there have been.
    entrypoint: digest
    timezone: Europe/Berlin
    repeat:
      - frequency: weekly
        weekdays: [MO, TU, WE, TH, FR]
        time_of_day: "09:00"

  - name: urgent mail
    description: Text me when Alice sends something urgent.
    entrypoint: text_me
    priority: urgent
    trigger:
      medium: email
      from_contact_ids: [alice]
      judge: is_urgent
