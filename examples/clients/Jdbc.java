// List the demo's tables, columns and keys through JDBC, and run a prepared query.
//
//   PGUSER=analyst PGPASSWORD=... java -cp /usr/share/java/postgresql.jar Jdbc.java \
//       jdbc:postgresql://127.0.0.1:5433/shop

import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

public class Jdbc {
    public static void main(String[] arguments) throws SQLException {
        String user = System.getenv("PGUSER"), password = System.getenv("PGPASSWORD");
        try (Connection connection = DriverManager.getConnection(arguments[0], user, password)) {
            DatabaseMetaData catalog = connection.getMetaData();
            System.out.println(catalog.getDriverName() + " " + catalog.getDriverVersion());
            print(catalog.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}),
                    "TABLE_SCHEM", "TABLE_NAME", "REMARKS");
            print(catalog.getColumns(null, "public", "orders", "%"),
                    "COLUMN_NAME", "TYPE_NAME", "IS_NULLABLE", "REMARKS");
            print(catalog.getImportedKeys(null, "public", "items"),
                    "FKCOLUMN_NAME", "PKTABLE_NAME", "PKCOLUMN_NAME");

            PreparedStatement query = connection.prepareStatement(
                    "SELECT plan, COUNT(*) AS n, dp_low(COUNT(*)) AS low, dp_high(COUNT(*)) AS high"
                    + " FROM customers WHERE age >= ? AND joined >= ? GROUP BY plan ORDER BY plan");
            query.setInt(1, 40);
            query.setDate(2, java.sql.Date.valueOf("2023-01-01"));
            print(query.executeQuery(), "plan", "n", "low", "high");
        }
    }

    static void print(ResultSet rows, String... columns) throws SQLException {
        System.out.println();
        while (rows.next()) {
            for (String column : columns) {
                System.out.printf("%-14s", rows.getString(column));
            }
            System.out.println();
        }
    }
}
