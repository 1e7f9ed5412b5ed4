RELAYED: str  # how the text of an error begins that another rank's collective has reported
