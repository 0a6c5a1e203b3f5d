sources: ["${TRACES_URL}"]
storage: "${TABLES_URL}"
database: "${DATABASE_URL}"
retention_days: 180
